"""Names that come from data files, which may hold any letters."""

import re
from collections.abc import Collection, Mapping
from typing import Any


def plain_name(name: str) -> str:
    """Make a name from a data file safe as a path, a key and a TFDS name."""
    return re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")[:100] or "unnamed"


def free_name(name: str, taken: Collection[str]) -> str:
    """Add `_` to a name until it is new."""
    while name in taken:
        name += "_"
    return name


class Aliased(dict[str, Any]):
    """Fields by their true names, which also answer to their plain names and to `aliases`."""

    def __init__(self, fields: Mapping[str, Any], aliases: Mapping[str, str] | None = None) -> None:
        super().__init__(fields)
        self._aliases = aliases or {}

    def true_name(self, name: object) -> str | None:
        """Give the key that `name` stands for."""
        keys = self.keys()
        if name in keys:
            return name
        return next((k for k in keys if self._aliases.get(k, plain_name(k)) == name), None)

    def __missing__(self, name: str) -> Any:
        if (key := self.true_name(name)) is None:
            raise KeyError(name)
        return self[key]

    def __contains__(self, name: object) -> bool:
        return self.true_name(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        """Give a field, or `default`."""
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`
