"""Where an episode came from, and what has been done to it since."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rollbook.core.errors import DataError, shorten

# The per-episode value under which every format stores it, as JSON text.
PROVENANCE_KEY = "rollbook_provenance"
MAX_CHARACTERS = 2**20


@dataclass(frozen=True)
class Provenance:
    """What an episode keeps through filters, transforms, looks, merges and exports.

    Attributes:
        identity: A digest of its numbers as they were in the dataset that it first came from.
        index: Its index in that dataset, which decides its split where the data has no splits.
        changes: What transforms did to it that a policy must know of, oldest first. Each is a
            JSON object with a `kind`; `data.transforms.changes` defines them.
        origin: The name of the dataset that it was first taken from, if that was by a pattern or
            into a derived dataset.

    """

    identity: str
    index: int
    changes: tuple[Mapping[str, Any], ...] = ()
    origin: str = field(default="", compare=False)

    def after(self, change: Mapping[str, Any]) -> Self:
        """Give the provenance with one more change."""
        return replace(self, changes=(*self.changes, change))

    def taken_from(self, dataset: str) -> Self:
        """Give the provenance with an origin, unless it has one."""
        return replace(self, origin=self.origin or dataset)

    def as_text(self) -> str:
        """Give the provenance as JSON text."""
        document: dict[str, Any] = {"identity": self.identity, "index": self.index}
        if self.changes:
            document["changes"] = self.changes
        if self.origin:
            document["origin"] = self.origin
        return json.dumps(document, sort_keys=True, separators=(",", ":"))

    @classmethod
    def from_text(cls, text: object, where: str) -> Self:
        """Undo `as_text`. For anything else, raise a `DataError` that names `where`."""
        try:
            if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
                raise ValueError
            document = json.loads(text)
            identity, index = document["identity"], document["index"]
            changes = tuple(dict(change) for change in document.get("changes", ()))
            if not (isinstance(identity, str) and isinstance(index, int) and 0 <= index < 2**53):
                raise ValueError
        except (LookupError, TypeError, ValueError, RecursionError):
            raise DataError(f"{where}: {PROVENANCE_KEY} is damaged: {shorten(text)}") from None
        return cls(identity, index, changes, str(document.get("origin", "")))
