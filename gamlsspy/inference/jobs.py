"""Running many fits, in parallel if asked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


def run(
    function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None, progress: bool, title: str
) -> list[Any]:
    """``function(*task)`` for each task, in order, on joblib's current backend."""
    from joblib import Parallel, delayed
    from tqdm.auto import tqdm

    outputs = Parallel(n_jobs, return_as="generator")(delayed(function)(*task) for task in tasks)
    return list(tqdm(outputs, title, len(tasks), leave=False, disable=not progress))


def reason(error: Exception) -> str:
    """The first line of why a fit failed."""
    return str(error).partition("\n")[0] or type(error).__name__
