"""Cutting the rows into blocks, and sharing those among the processor's cores."""

from __future__ import annotations

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

#: Rows are handled in blocks of this many, which keeps the work in the processor's cache and memory flat.
ROW_BLOCK = 8192
#: From this many rows work is shared among threads. Its blocks are then large, so that they seldom wait for each other.
MANY_ROWS, THREAD_BLOCK = 250_000, 8 * ROW_BLOCK
#: NumPy lets other threads run during a product only if it has over 500 results.
_RESULTS = 512
#: Under this many vectors, their products with another are quickest one by one.
_FEW_VECTORS = 6
#: Python runs one thread at a time between NumPy's operations, so more threads than this only wait for each other.
_MOST_THREADS = 4
_cores = cache(cpu_count)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def thread_count() -> int:
    """How many threads a fit may use.

    ``OMP_NUM_THREADS`` decides if it is set, as joblib and Dask set it in their workers. Any other worker, whether a
    thread or a process, gets one, because its siblings are using the other cores.
    """
    if threading.current_thread() is not threading.main_thread():
        return 1
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return min(max(int(given), 1), _MOST_THREADS)
    return 1 if multiprocessing.parent_process() else min(_cores(), _MOST_THREADS)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread(wanted: bool = True) -> AbstractContextManager[Any]:
    """Hold BLAS to one thread meanwhile. On tall, thin products its threads gain little, and compete with ours.

    The limit is the whole process's, so only the main thread sets it. It is then always put back.
    """
    is_main = threading.current_thread() is threading.main_thread()
    return _libraries().limit(limits=1, user_api="blas") if wanted and is_main else nullcontext()


def slices(start: int, stop: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def over_rows(work: Callable[[slice], _Result], count: int, step: int = ROW_BLOCK) -> Iterator[_Result]:
    """`work` on each block of `count` rows, in order. A block has `step` rows, or more if threads may share them."""
    return in_order(work, slices(0, count, max(step, THREAD_BLOCK * (count >= MANY_ROWS))), count)


def in_order(work: Callable[[_Item], _Result], items: Sequence[_Item], rows: int) -> Iterator[_Result]:
    """`work` on each item of a job on so many `rows`. Results keep their order, so sums do not depend on threads."""
    threads = thread_count() if rows >= MANY_ROWS and len(items) > 1 else 1
    return map(work, items) if threads == 1 else _on_threads(work, items, threads)


def _on_threads(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> Iterator[_Result]:
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[_Result]] = deque()
        for item in items:
            waiting.append(pool.submit(np.errstate(all="ignore")(work), item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def dots(array: np.ndarray, vector: np.ndarray) -> Any:
    """``array @ vector``. A long product is taken in parts, so that it neither holds up threads nor starts BLAS's."""
    if len(vector) <= ROW_BLOCK:
        return array @ vector
    matrix = np.atleast_2d(array)
    count = -(-_RESULTS // max(len(matrix), 1))
    whole = len(vector) - len(vector) % count
    parts = matrix[:, :whole].reshape(len(matrix), count, whole // count).swapaxes(0, 1)
    others = vector[:whole].reshape(count, 1, -1)
    sums = np.vecdot(parts, others) if len(matrix) < _FEW_VECTORS else (parts @ others.swapaxes(1, 2))[..., 0]
    return sums.sum(axis=0).reshape(array.shape[:-1]) + array[..., whole:] @ vector[whole:]
