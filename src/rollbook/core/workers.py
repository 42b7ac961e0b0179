"""Spread work over processes without letting their number change the result."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from rollbook.core.errors import RollbookError

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker_of_this_process: list[Callable[[Any], Any]] = []


def map_in_order(
    make_worker: Callable[[], Callable[[Item], Result]], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Yield each item's result in order, working only a few items ahead of the reader.

    `make_worker` runs once in each process, and must be picklable if `workers` is above 1.
    """
    if workers <= 1:
        yield from map(make_worker(), items)
        return
    pending: deque[Future[Result]] = deque()
    # Forking is unsafe once zarr or torch has started threads.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        for item in items:
            pending.append(pool.submit(_work, make_worker, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise RollbookError(
            "a worker process died, perhaps for lack of memory; try fewer workers"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _work(make_worker: Callable[[], Callable[[Any], Any]], item: object) -> Any:
    if not _worker_of_this_process:
        _worker_of_this_process.append(make_worker())
    return _worker_of_this_process[0](item)
