"""Find out what a user's transform did, by comparing an episode before and after it."""

import zlib
from itertools import product

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.data.transforms.changes import Change, Dropped, Opaque, Renamed

_ACTIONS = ("action", "expert_action")


class Snapshot:
    """A checksum of each row of an episode, taken first since a transform may work in place."""

    def __init__(self, episode: Episode) -> None:
        self._steps = len(episode)
        fields = {**episode.observations, **episode.frames}
        self._observed = {name: _checksums(rows[: len(episode)]) for name, rows in fields.items()}
        actions = episode.per_action
        self._actions = {name: _checksums(actions[name]) for name in _ACTIONS if name in actions}

    def changes_to(self, result: Episode, transform: str, *, keeps_meaning: bool) -> list[Change]:
        """List the changes that lead to `result`. Cutting steps off either end is none."""
        after = Snapshot(result)
        gone = sorted(self._observed.keys() - after._observed.keys())
        added = sorted(after._observed.keys() - self._observed.keys())
        changed, first = sorted({"action", *self._observed.keys() - gone}), 0
        for start in range(self._steps - after._steps + 1):
            if len(found := self._differences(after, start)) < len(changed):
                changed, first = found, start
            if not changed:
                break
        renamed: dict[str, str] = {}
        for old, new in product(gone, added):
            is_free = old not in renamed and new not in renamed.values()
            if is_free and _is_part(after._observed[new], self._observed[old], first):
                renamed[old] = new
        changes: list[Change] = [Renamed(names=renamed)] if renamed else []
        if dropped := tuple(name for name in gone if name not in renamed):
            changes.append(Dropped(fields=dropped))
        opaque = Opaque(
            transform=transform,
            changed=() if keeps_meaning else tuple(changed),
            added=tuple(name for name in added if name not in renamed.values()),
        )
        return [*changes, opaque] if opaque.changed or opaque.added else changes

    def _differences(self, after: "Snapshot", start: int) -> list[str]:
        """Name the fields that differ, if `after` begins at step `start` of this episode."""
        names = [
            name
            for name, rows in after._observed.items()
            if name in self._observed and not _is_part(rows, self._observed[name], start)
        ]
        # The expert's action may take the place of the executed one, as both mean the same.
        for rows in after._actions.values():
            if not any(_is_part(rows, old, start) for old in self._actions.values()):
                return sorted([*names, "action"])
        return sorted(names)


def _is_part(rows: Array, whole: Array, start: int) -> bool:
    return np.array_equal(rows, whole[start : start + len(rows)])


def _checksums(rows: Array) -> Array:
    """Give a checksum of each row, which does not depend on the numbers' type."""
    if rows.dtype != np.uint8 or rows.ndim < 3:
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32)
    return np.array([zlib.crc32(row.tobytes()) for row in rows])
