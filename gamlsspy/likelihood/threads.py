"""Sharing batches of rows among the processor's cores."""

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


def in_order(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> Iterator[_Result]:
    """`work` on each item. Results come in the order of the items, so sums of them do not depend on the threads."""
    return map(work, items) if threads == 1 or len(items) == 1 else _on_threads(work, items, threads)


def _on_threads(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> Iterator[_Result]:
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[_Result]] = deque()
        for item in items:
            waiting.append(pool.submit(np.errstate(all="ignore")(work), item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
