"""Find out what a user's transform did, by comparing an episode before and after it."""

import zlib
from collections.abc import Mapping

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.data.transforms.changes import Change, Dropped, Opaque

_ACTIONS = ("action", "expert_action")


class Snapshot:
    """A checksum of each row of an episode, taken first since a transform may work in place."""

    def __init__(self, episode: Episode) -> None:
        self._fps, self._steps = episode.fps, len(episode)
        fields = {**episode.observations, **episode.frames}
        self._observed = {name: _checksums(rows[: len(episode)]) for name, rows in fields.items()}
        actions = episode.per_action
        self._actions = {name: _checksums(actions[name]) for name in _ACTIONS if name in actions}

    def changes_to(self, result: Episode, transform: str, *, keeps_meaning: bool) -> list[Change]:
        """List the changes that lead to `result`. Cutting steps off either end is none."""
        after = Snapshot(result)
        gone = self._observed.keys() - after._observed.keys()
        added = after._observed.keys() - self._observed.keys()
        changed: list[str] = []
        if not keeps_meaning:
            starts = range(self._steps - after._steps + 1) if result.fps == self._fps else range(0)
            changed = sorted({"action", *(self._observed.keys() - gone)})
            for start in starts:
                if not (changed := min(changed, self._differences(after, start), key=len)):
                    break
        changes: list[Change] = [Dropped(fields=tuple(sorted(gone)))] if gone else []
        if changed or added:
            changes.append(
                Opaque(transform=transform, changed=tuple(changed), added=tuple(sorted(added)))
            )
        return changes

    def _differences(self, after: "Snapshot", start: int) -> list[str]:
        """Name the fields that differ, if the first step `after` is the step `start` here."""

        def is_among(rows: Array, before: Mapping[str, Array]) -> bool:
            return any(np.array_equal(rows, old[start:][: len(rows)]) for old in before.values())

        names = [
            name
            for name, rows in after._observed.items()
            if name in self._observed and not is_among(rows, {name: self._observed[name]})
        ]
        # The expert's action may take the place of the executed one, as both mean the same.
        if not all(is_among(rows, self._actions) for rows in after._actions.values()):
            names.append("action")
        return sorted(names)


def _checksums(rows: Array) -> Array:
    """Give one for each row. It does not depend on the type that holds the numbers."""
    if rows.dtype != np.uint8 or rows.ndim < 3:
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32)
    return np.array([zlib.crc32(row.tobytes()) for row in rows])
