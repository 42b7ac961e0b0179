"""Take apart and put together an episode's fields, and check episodes that users' code made."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rollbook.core import lazy
from rollbook.core.episode import Array, Episode, Flags
from rollbook.core.errors import DataError

# The extras that say how an episode ends. Their last value stays last when rows are dropped.
ENDINGS = ("is_terminal", "terminations", "truncations", "dones", "next.done", "next.success")


def all_fields(episode: Episode) -> dict[str, Array]:
    """Give all of an episode's arrays by name: observations, frames, actions and extras."""
    return {**episode.observations, **episode.frames, **episode.per_action, **episode.extras}


def with_fields(episode: Episode, fields: Mapping[str, Array]) -> Episode:
    """Replace an episode's arrays by `fields`, in that order. Any other is dropped."""
    parts: dict[str, Any] = {
        part: {name: rows for name, rows in fields.items() if name in getattr(episode, part).keys()}  # noqa: SIM118 - no alias
        for part in ("observations", "frames", "extras")
    }
    parts |= {name: fields.get(name) for name in ("expert_action", "reward")}
    return replace(
        episode, action=fields.get("action", np.zeros((len(episode), 0), np.float32)), **parts
    )


def tidy(episode: Episode, where: str) -> Episode:
    """Turn the lists in a user's episode into arrays, and move observed texts to the extras."""

    def rows_of(name: object, values: Any) -> Array:
        if lazy.is_lazy(values):
            return cast(Array, values)
        try:
            rows = as_array(values)
        except ValueError as error:
            raise DataError(f"{where}: {name} is no array: {error}") from None
        is_text = rows.dtype == object and all(isinstance(value, str) for value in rows.flat)
        is_usable = rows.ndim and (is_text or rows.dtype != object)
        if not (isinstance(name, str) and name and is_usable):
            raise DataError(f"{where}: {name!r} must name rows of numbers or of texts")
        return rows

    observed = {name: rows_of(name, rows) for name, rows in episode.observations.items()}
    texts = {name: rows for name, rows in observed.items() if rows.dtype == object}
    own: dict[str, Any] = {name: rows_of(name, rows) for name, rows in episode.per_action.items()}
    for name, rows in own.items():
        if rows.dtype == object:
            raise DataError(f"{where}: {name} must hold numbers")
        if np.prod(rows.shape[1:]) == 1:
            own[name] = rows.reshape(len(rows) if name == "reward" else (len(rows), 1))
    frames = {name: rows_of(name, rows) for name, rows in episode.frames.items()}
    for name, rows in frames.items():
        if rows.dtype != np.uint8 or rows.shape[3:] != (3,):
            raise DataError(
                f"{where}: the frames {name} are {rows.dtype} {rows.shape}; expected uint8 "
                "(rows, height, width, 3), and anything else under `observations`"
            )
    return replace(
        episode,
        observations={name: rows for name, rows in observed.items() if name not in texts},
        frames=frames,
        extras=texts | {name: rows_of(name, rows) for name, rows in episode.extras.items()},
        **own,
    )


def check_rows(episode: Episode, where: str) -> None:
    """Refuse an episode whose fields differ in length."""
    if not len(episode):
        raise DataError(f"{where}: it has no steps")
    texts = {} if episode.instructions is None else {"instructions": episode.instructions}
    wanted: list[tuple[Mapping[str, Any], tuple[int, ...]]] = [
        ({**episode.observations, **episode.frames, **texts}, (episode.rows,)),
        (episode.per_action, (len(episode),)),
        (episode.extras, (episode.rows, len(episode))),
    ]
    for fields, counts in wanted:
        for key, rows in fields.items():
            if len(rows) not in counts:
                raise DataError(
                    f"{where} gave {len(rows)} rows of {key} for {len(episode)} actions; "
                    f"expected {counts[0]}"
                )


def as_array(value: Any) -> Array:
    """Make an array in the machine's byte order. Texts become objects, and bytes texts."""
    if lazy.is_lazy(value):
        return cast(Array, value)
    array = np.asarray(value, object if isinstance(value, str) else None)
    if array.dtype.kind in "biuf":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    texts = np.empty(array.shape, object)
    for place, item in np.ndenumerate(array.astype(object)):
        texts[place] = item.decode(errors="backslashreplace") if isinstance(item, bytes) else item
    return texts


def without_final(episode: Episode) -> Episode:
    """Drop the final observation, if there is one."""
    if not episode.has_final:
        return episode
    is_terminal, count = episode.terminal[1:], len(episode)
    return replace(
        episode,
        has_final=False,
        observations={key: rows[:count] for key, rows in episode.observations.items()},
        frames={key: rows[:count] for key, rows in episode.frames.items()},
        extras={
            key: rows[-count:] if key in ENDINGS else rows[:count]
            for key, rows in episode.extras.items()
        },
        flags=episode.flags
        and Flags(episode.flags.is_first[:count], episode.flags.is_last[1:], is_terminal),
        instructions=episode.instructions and episode.instructions[:count],
    )
