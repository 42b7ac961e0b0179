"""How a store is recognised."""

from pathlib import Path

from rollbook.core.errors import DataError
from rollbook.core.registry import Format
from rollbook.data.formats.store.layout import read_attributes


def _is_store(path: Path) -> bool:
    try:
        attributes = read_attributes(path)
        return "format_version" in attributes and attributes.get("kind") != "buffer"
    except (DataError, TypeError):
        # Then the store's reader says what is wrong.
        return any((path / "meta" / name).exists() for name in ("rand_vec", "attempt"))


FORMAT = Format(_is_store, f"{__package__}.reader:Store", is_own=True)
