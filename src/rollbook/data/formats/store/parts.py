"""Join the stores that the jobs of a split task wrote. Each has its `span` as an attribute."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rollbook.data.formats.store.reader import Store


def stored_or_missing(
    numbers: range, parts: Sequence[Path]
) -> Iterator[tuple[range, Iterator[tuple[Store, int]] | None]]:
    """Divide `numbers` into runs, each with its episodes' places, or None if no part has them."""
    for store in map(Store, parts):
        start, stop = store.attributes["span"]
        if before := range(numbers.start, min(start, numbers.stop)):
            yield before, None
        if within := range(max(start, numbers.start), min(stop, numbers.stop)):
            yield within, ((store, number - start) for number in within)
        numbers = range(max(stop, numbers.start), numbers.stop)
    if numbers:
        yield numbers, None
