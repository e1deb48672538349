"""Running many fits, in parallel if asked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..progress import Watch


def run(
    function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None, progress: bool, title: str
) -> list[Any]:
    """``function(*task)`` for each task, in order, on joblib's current backend."""
    from joblib import Parallel, delayed, parallel
    from tqdm.auto import tqdm

    return_as = "generator" if parallel.get_active_backend()[0].supports_return_generator else "list"
    outputs = Parallel(n_jobs, return_as=return_as)(delayed(function)(*task) for task in tasks)
    if not progress:
        return list(outputs)
    with Watch(title, is_silent=True):  # one bar is enough
        return list(tqdm(outputs, title, len(tasks), leave=False))


def generator(rng: Any) -> np.random.Generator:
    """A generator that can spawn others. One made straight from a `RandomState` cannot, so that gives it a seed."""
    return np.random.default_rng(rng.randint(2**31, size=4) if isinstance(rng, np.random.RandomState) else rng)


def reason(error: Exception) -> str:
    """The first line of why a fit failed."""
    return str(error).partition("\n")[0] or type(error).__name__
