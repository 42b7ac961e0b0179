"""The transforms that change an episode's fields, and keep its steps."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rollbook.core import lazy
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.feature import PER_ACTION, ActionMeaning, Feature, Features, features_of
from rollbook.core.settings import ImageSize, Names
from rollbook.data.pictures import (
    camera_field_of,
    image_size,
    is_intrinsics,
    is_map,
    resize_frames,
    resize_intrinsics,
    resize_maps,
)
from rollbook.data.tidying import all_fields, with_fields
from rollbook.data.transforms.changes import Dropped, Offset, Renamed, Resized, with_change
from rollbook.data.transforms.rows import DimensionNames, dimensions_of


def resize(episode: Episode, size: ImageSize, fields: Names = ()) -> Episode:
    """Scale all pictures, or `fields`, with the depth, segmentation and intrinsics of each."""
    _require_known("resize", fields, [*episode.frames, *episode.observations])
    features = features_of(episode)
    pictures = {name: features[name] for name in episode.frames}
    maps = {name: features[name] for name in episode.observations if is_map(features[name])}
    if others := [name for name in fields if name not in pictures | maps]:
        raise UsageError(f"resize: {others[0]} is neither a camera, depth nor a segmentation")
    chosen = {
        name: feature
        for name, feature in (pictures | maps).items()
        if not fields or name in fields or camera_field_of(name, features, pictures) in fields
    }
    arrays, metadata = all_fields(episode), dict(episode.metadata)
    intrinsics = _intrinsics(episode, pictures | maps)
    intrinsics = {name: picture for name, picture in intrinsics.items() if picture in chosen}
    for name, picture in intrinsics.items():
        place = arrays if name in arrays else metadata
        place[name] = resize_intrinsics(
            np.asarray(place[name]), image_size(chosen[picture].shape), size
        )
    for name, feature in chosen.items():
        scale = partial(resize_frames if name in pictures else resize_maps, size=size)
        arrays[name] = lazy.map_rows(scale, arrays[name])
        features[name] = replace(feature, shape=arrays[name].shape[1:])
    change = Resized.model_validate(
        {"size": size, "fields": {n: f.kind for n, f in chosen.items()}, "intrinsics": intrinsics}
    )
    resized = replace(with_fields(episode, arrays), metadata=metadata, features=features)
    return with_change(resized, change)


def _intrinsics(episode: Episode, pictures: Features) -> dict[str, str]:
    """Find an episode's camera matrices, each with the picture that it belongs to."""
    shapes = {name: rows.shape[1:] for name, rows in all_fields(episode).items()}
    shapes |= {k: v.shape for k, v in episode.metadata.items() if isinstance(v, np.ndarray)}
    found = {}
    for name in (name for name, shape in shapes.items() if is_intrinsics(name, shape)):
        if picture := camera_field_of(name, episode.features, pictures):
            found[name] = picture
        elif pictures and getattr(episode.features.get(name), "camera", None) is None:
            raise UsageError(
                f"resize: it is unclear which camera {name} belongs to, so it cannot be scaled; "
                "`rename` it to <camera>_intrinsics first, or `drop` it"
            )
    return found


def drop(episode: Episode, fields: Names, missing_ok: bool = False) -> Episode:
    """Leave out fields, or keys of the metadata."""
    found = all_fields(episode)
    _require_known("drop", () if missing_ok else fields, [*found, *episode.metadata])
    kept = with_fields(episode, {name: rows for name, rows in found.items() if name not in fields})
    metadata = {key: value for key, value in episode.metadata.items() if key not in fields}
    kept = replace(kept, metadata=metadata)
    observed = tuple(name for name in (*episode.observations, *episode.frames) if name in fields)
    return with_change(kept, Dropped(fields=observed)) if observed else kept


def rename(episode: Episode, /, **names: str) -> Episode:
    """Give fields new names: `old: new`. A name that the episode has already is skipped."""
    found = [*episode.observations, *episode.frames, *episode.extras]
    _require_known("rename", (old for old, new in names.items() if new not in found), found)
    after = [names.get(name, name) for name in (*found, *PER_ACTION)]
    if twice := {name for name in after if after.count(name) > 1}:
        raise UsageError(f"rename: two fields would be named {min(twice)}")

    def renamed(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {names.get(name, name): value for name, value in fields.items()}

    features = renamed(features_of(episode))
    for name, feature in features.items():
        if feature.relative_to in names:
            features[name] = replace(feature, relative_to=names[feature.relative_to])
    parts: dict[str, Any] = {
        part: renamed(getattr(episode, part)) for part in ("observations", "frames", "extras")
    }
    result = replace(episode, features=features, **parts)
    observed = {old: names[old] for old in (*episode.observations, *episode.frames) if old in names}
    return with_change(result, Renamed(names=observed)) if observed else result


def relabel(
    episode: Episode, text: str | None = None, replace_with: Mapping[str, str] | None = None
) -> Episode:
    """Give every step the instruction `text`, or replace some: `old: new`."""
    if (text is None) == (replace_with is None):
        raise UsageError("relabel takes either `text` or `replace_with`")
    if text is not None:
        return replace(episode, instruction=text, instructions=None)
    new = replace_with or {}
    texts = episode.instructions and [new.get(old, old) for old in episode.instructions]
    return replace(
        episode, instruction=new.get(episode.instruction, episode.instruction), instructions=texts
    )


def relative_actions(
    episode: Episode,
    to: str = "state",
    absolute: DimensionNames = (),
) -> Episode:
    """Subtract the observation `to` from each action, apart from its `absolute` dimensions."""
    _require_known("relative_actions", [to], episode.observations)
    features = features_of(episode)
    if "action" not in features or len(features["action"].shape) != 1:
        raise UsageError("relative_actions needs actions that are one row of numbers")
    action, state = features["action"], episode.observations[to][: len(episode)]
    fixed = dimensions_of(action, absolute, "relative_actions")
    moved = [place for place in range(action.shape[0]) if place not in fixed]
    columns = _matching_columns(action, features[to], moved, to)
    origin = np.zeros(episode.action.shape, np.result_type(episode.action, state))
    origin[:, moved] = state[:, columns]
    own: dict[str, Any] = {
        k: rows - origin for k, rows in episode.per_action.items() if k != "reward"
    }
    unknown: tuple[ActionMeaning, ...] = tuple("other" for _ in range(action.shape[0]))
    meaning: tuple[ActionMeaning, ...] = tuple(
        "place" if place in moved else old for place, old in enumerate(action.meaning or unknown)
    )
    for name in own:
        features[name] = replace(
            features[name],
            dtype=own[name].dtype,
            low=None,
            high=None,
            meaning=meaning,
            relative_to=to,
        )
    change = Offset(observation=to, columns=tuple(columns), dimensions=tuple(moved))
    return with_change(replace(episode, features=features, **own), change)


def _matching_columns(action: Feature, state: Feature, moved: list[int], to: str) -> list[int]:
    if (
        action.names
        and state.names
        and {action.names[place] for place in moved} <= set(state.names)
    ):
        return [state.names.index(action.names[place]) for place in moved]
    if action.shape != state.shape or (action.names and state.names):
        ours, theirs = (", ".join(feature.names or [str(feature)]) for feature in (action, state))
        raise UsageError(
            f"relative_actions: the action's dimensions ({ours}) are not those of {to} ({theirs})"
        )
    return moved


def _require_known(transform: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in (known := list(known)):
            raise UsageError(f"{transform}: {unknown_name('field', name, known)}")
