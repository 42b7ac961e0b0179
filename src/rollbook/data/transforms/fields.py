"""The transforms that change fields."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BeforeValidator

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.feature import PER_ACTION, Feature, features_of
from rollbook.core.settings import ImageSize, as_list
from rollbook.data.tidying import with_fields

_Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
_SHORTHANDS: dict[str, Any] = dict.fromkeys(("rand_vec", "attempt", "noisy"))


def resize(episode: Episode, size: ImageSize, fields: _Names = ()) -> Episode:
    """Scale all cameras, or `fields`. Depth and segmentation take the nearest pixel."""
    _check("resize", fields, [*episode.frames, *episode.observations])
    frames = dict(episode.frames)
    observations = dict(episode.observations)
    features = features_of(episode)
    for name in fields or frames:
        if name in frames:
            pictures = (Image.fromarray(each) for each in frames[name])
            frames[name] = np.stack(
                [np.asarray(p.resize(size[::-1], Image.Resampling.BILINEAR)) for p in pictures]
            )
        elif features[name].kind in ("depth", "segmentation"):
            rows = observations[name]
            first = 2 if rows.ndim == 4 and rows.shape[1] == 1 else 1  # after a leading channel
            for axis, side in enumerate(size, start=first):
                rows = rows.take(
                    ((np.arange(side) + 0.5) * rows.shape[axis] / side).astype(int), axis
                )
            observations[name], features[name] = rows, replace(features[name], shape=rows.shape[1:])
        else:
            raise UsageError(f"resize: {name} is neither a camera, depth nor a segmentation")
    return replace(episode, frames=frames, observations=observations, features=features)


def drop(episode: Episode, fields: _Names, missing_ok: bool = False) -> Episode:
    """Leave out fields, or keys of the metadata."""
    found = _fields(episode)
    _check("drop", () if missing_ok else fields, [*found, *episode.metadata])
    kept = with_fields(episode, {name: rows for name, rows in found.items() if name not in fields})
    metadata = {key: value for key, value in episode.metadata.items() if key not in fields}
    return replace(kept, metadata=metadata, **_SHORTHANDS)


def rename(episode: Episode, /, **names: str) -> Episode:
    """Give fields new names: `old: new`. A name that the episode has already is skipped."""
    found = [*episode.observations, *episode.frames, *episode.extras]
    _check("rename", (old for old, new in names.items() if new not in found), found)
    after = [names.get(name, name) for name in (*found, *PER_ACTION)]
    if twice := {name for name in after if after.count(name) > 1}:
        raise UsageError(f"rename: two fields would be named {min(twice)}")

    def renamed(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {names.get(name, name): value for name, value in fields.items()}

    parts = {part: renamed(getattr(episode, part)) for part in ("observations", "frames", "extras")}
    return replace(episode, features=renamed(features_of(episode)), **parts)  # type: ignore[arg-type]


def relabel(
    episode: Episode, text: str | None = None, replace_with: Mapping[str, str] | None = None
) -> Episode:
    """Give every step the instruction `text`, or replace some: `old: new`."""
    if (text is None) == (replace_with is None):
        raise UsageError("relabel takes either `text` or `replace_with`")
    if text is not None:
        return replace(episode, instruction=text, instructions=None)
    new = replace_with or {}
    texts = episode.instructions and [new.get(each, each) for each in episode.instructions]
    return replace(
        episode, instruction=new.get(episode.instruction, episode.instruction), instructions=texts
    )


def relative_actions(
    episode: Episode,
    to: str = "state",
    absolute: Annotated[tuple[int | str, ...], BeforeValidator(as_list)] = (),
) -> Episode:
    """Subtract the observation `to` from each action, apart from its `absolute` dimensions."""
    _check("relative_actions", [to], episode.observations)
    features = features_of(episode)
    if "action" not in features or len(features["action"].shape) != 1:
        raise UsageError("relative_actions needs actions that are one row of numbers")
    action, state = features["action"], episode.observations[to][: len(episode)]
    names: list[int | str] = [*(action.names or range(action.shape[0]))]
    for each in absolute:
        if each not in names and each not in range(-len(names), len(names)):
            raise UsageError(
                f"relative_actions: {unknown_name('dimension', each, map(str, names))}"
            )
    fixed = {each % len(names) if isinstance(each, int) else names.index(each) for each in absolute}
    moved = [place for place in range(len(names)) if place not in fixed]
    origin = np.zeros(episode.action.shape, np.result_type(episode.action, state))
    origin[:, moved] = state[:, _matching(action, features[to], moved, to)]
    own: dict[str, Any] = {
        k: rows - origin for k, rows in episode.per_action.items() if k != "reward"
    }
    for name in own:
        features[name] = replace(features[name], dtype=own[name].dtype, low=None, high=None)
    return replace(episode, features=features, **own)


def _matching(action: Feature, state: Feature, moved: list[int], to: str) -> list[int]:
    if action.names and state.names and {action.names[each] for each in moved} <= set(state.names):
        return [state.names.index(action.names[each]) for each in moved]
    if action.shape != state.shape or (action.names and state.names):
        ours, theirs = (", ".join(each.names or [str(each)]) for each in (action, state))
        raise UsageError(
            f"relative_actions: the action's dimensions ({ours}) are not those of {to} ({theirs})"
        )
    return moved


def _fields(episode: Episode) -> dict[str, Array]:
    return {**episode.observations, **episode.frames, **episode.per_action, **episode.extras}


def _check(transform: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in (known := list(known)):
            raise UsageError(f"{transform}: {unknown_name('field', name, known)}")
