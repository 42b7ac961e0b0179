"""Spread work over processes without letting their number change the result."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from rollbook.core import registry
from rollbook.core.errors import RollbookError
from rollbook.core.plugins import blaming_plugins
from rollbook.core.reads import ledger

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker_of_this_process: list[tuple[Callable[[Any], Any], ledger.Journal]] = []


def map_in_order(
    make_worker: Callable[[], Callable[[Item], Result]], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Yield each item's result in order, working only a few items ahead of the reader.

    `make_worker` runs once in each process, and must be picklable if `workers` is above 1.
    """
    with worker_pool(make_worker, workers) as run:
        yield from run(items)


@contextmanager
def worker_pool(
    make_worker: Callable[[], Callable[[Item], Result]], workers: int
) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """Yield a `map_in_order` whose processes stay for the next call."""
    if workers <= 1:
        yield partial(map, make_worker())
        return
    # Forking is unsafe once zarr or torch has started threads.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _die_with_parent)
    registered = registry.for_workers(), ledger.ignored_folders()

    def result_of(future: Future[tuple[Result, list[ledger.Entry]]]) -> Result:
        result, reads = future.result()
        for entry in reads:
            ledger.add(entry)
        return result

    def run(items: Iterable[Item]) -> Iterator[Result]:
        pending: deque[Future[tuple[Result, list[ledger.Entry]]]] = deque()
        for item in items:
            pending.append(pool.submit(_work, registered, make_worker, item))
            if len(pending) >= 2 * workers:
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())

    try:
        yield run
    except BrokenProcessPool:
        raise RollbookError(
            "a worker process died, perhaps for lack of memory; try fewer workers"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _die_with_parent() -> None:
    """A worker would otherwise wait for ever once its parent is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _work(registered: Any, make_worker: Callable[[], Callable[[Any], Any]], item: object) -> Any:
    """Give an item's result, and the files that users' code has read since the last item."""
    with blaming_plugins():  # a traceback does not reach the parent
        if not _worker_of_this_process:
            registry.restore(*registered[0])
            with ledger.keeping(ledger.Journal(registered[1])) as journal:
                _worker_of_this_process.append((make_worker(), journal))
        worker, journal = _worker_of_this_process[0]
        with ledger.keeping(journal):
            return worker(item), journal.take()
