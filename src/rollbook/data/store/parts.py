"""Join the stores that the jobs of a split task wrote. Each has its `span` as an attribute."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rollbook.core.episode import Episode
from rollbook.data.store.reader import Store


def stored_or_missing(
    numbers: range, parts: Sequence[Path]
) -> Iterator[tuple[range, Iterator[Episode] | None]]:
    """Divide `numbers` into runs, each with its episodes or with None where no part holds them."""
    for store in map(Store, parts):
        start, stop = store.attributes["span"]
        if before := range(numbers.start, min(start, numbers.stop)):
            yield before, None
        if within := range(max(start, numbers.start), min(stop, numbers.stop)):
            yield within, map(store.episode, range(within.start - start, within.stop - start))
        numbers = range(max(stop, numbers.start), numbers.stop)
    if numbers:
        yield numbers, None
