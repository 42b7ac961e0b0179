"""The schema of a dataset: what each of its fields holds."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError, unknown_name

Kind = Literal["vector", "image", "depth", "segmentation", "points", "text"]
# A target to go to, a change to make in this step, a velocity or a torque to keep up during it, or
# anything else, such as a command to a gripper.
ActionMeaning = Literal["place", "change", "velocity", "torque", "other"]
# The fields with a row for each action. Any other field of numbers is observed, or an extra.
PER_ACTION = ("action", "expert_action", "reward")

# A part named `previous_hand` repeats the part `hand` of the step before.
PREVIOUS = "previous_"


@dataclass(frozen=True)
class Feature:
    """The description of one field of a dataset.

    Args:
        kind: What it holds. A `vector` is numbers of any shape, and an `image` is uint8 (H, W, 3).
        dtype: A numpy dtype, or anything that names one.
        shape: The shape of one step's value.
        camera: The camera that it comes from, if any.
        unit: The unit of its values, such as `m`.
        names: The name of each dimension of a vector.
        low: The lower bound of each dimension of an action. It may be infinite.
        high: The upper bound of each dimension of an action.
        is_extra: Whether an episode holds it under `extras`.
        labels: What a segmentation's values 0, 1, 2 and so on stand for.
        meaning: What each dimension of an action is (`place`, `change`, `velocity`, `torque` or
            `other`), or one such word for all.
        relative_to: The observation that an action's places are measured from.
        parts: The part that each dimension belongs to. rollbook knows `hand`, `object`,
            `second_object` and `goal`, which each start with a position in metres; `gripper`;
            `hand_rotation`, a quaternion (x, y, z, w); and `previous_<part>`.
        privileged: The dimensions that a real robot could not know, such as an object's position.

    """

    kind: Kind
    dtype: Any
    shape: tuple[int, ...] = ()
    camera: str | None = None
    unit: str | None = None
    names: tuple[str, ...] | None = None
    low: tuple[float, ...] | None = None
    high: tuple[float, ...] | None = None
    is_extra: bool = False
    labels: tuple[str, ...] | None = None
    meaning: tuple[ActionMeaning, ...] | None = None
    relative_to: str | None = None
    parts: tuple[str, ...] | None = None
    privileged: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise unknown_name("kind of feature", self.kind, get_args(Kind))
        object.__setattr__(self, "dtype", np.dtype(self.dtype))
        casts = {"shape": int, "names": str, "labels": str, "low": float, "high": float}
        casts |= {"parts": str, "privileged": int}
        for name, cast in casts.items():
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(map(cast, values)))
        if self.meaning is not None:
            object.__setattr__(self, "meaning", _meanings(self.meaning, math.prod(self.shape)))

    def __str__(self) -> str:
        if self.kind == "text":
            return f"text {self.shape}" if self.shape else "text"
        return f"{self.dtype} {self.shape}"

    @property
    def is_drawn(self) -> bool:
        """Whether it comes from a camera, and so is no part of the robot's or the world's state."""
        return self.camera is not None or self.kind not in ("vector", "text")

    @property
    def part_dimensions(self) -> dict[str, list[int]]:
        """The dimensions of each named part of a flat vector."""
        dimensions: dict[str, list[int]] = {}
        if self.parts and self.shape == (len(self.parts),):
            for dimension, part in enumerate(self.parts):
                dimensions.setdefault(part, []).append(dimension)
        return dimensions

    @property
    def history_dimensions(self) -> tuple[list[int], list[int]]:
        """The dimensions that the next step repeats, and those in which it repeats them."""
        parts, present, previous = self.part_dimensions, [], []
        for part, dimensions in parts.items():
            if len(repeats := parts.get(PREVIOUS + part, [])) == len(dimensions):
                present += dimensions
                previous += repeats
        return present, previous

    @property
    def robot_dimensions(self) -> list[int]:
        """The dimensions that a real robot could know, less those that repeat the last step."""
        hidden = set(self.privileged or ())
        for part, dimensions in self.part_dimensions.items():
            if part.startswith(PREVIOUS):
                hidden.update(dimensions)
        return [index for index in range(math.prod(self.shape)) if index not in hidden]

    @classmethod
    def image(cls, camera: str, height: int, width: int) -> Self:
        """Describe a camera's frames."""
        return cls("image", np.uint8, (height, width, 3), camera)

    def as_json(self) -> dict[str, Any]:
        """Give the attributes that are set, as JSON values. An infinite bound is null."""
        known = {k: v for k, v in vars(self).items() if v is not None and v is not False}
        for end in known.keys() & {"low", "high"}:
            known[end] = tuple(value if math.isfinite(value) else None for value in known[end])
        known["dtype"] = self.dtype.name
        return {key: list(v) if isinstance(v, tuple) else v for key, v in known.items()}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Undo `as_json`. Raises `TypeError` or `ValueError` for anything else."""
        bounds = {
            end: [endless if value is None else value for value in values[end]]
            for end, endless in {"low": -math.inf, "high": math.inf}.items()
            if end in values
        }
        return cls(**{**values, **bounds})


Features = Mapping[str, Feature]
TEXT = Feature("text", str)


def features_of(episode: Episode, known: Features | None = None) -> dict[str, Feature]:
    """Describe an episode's fields. One with its `known` type and shape stays as it is known."""
    known, found = episode.features if known is None else known, {}
    actions = {name: rows for name, rows in episode.per_action.items() if rows.size}
    for part in ("observations", "frames", "actions", "extras"):
        for name, rows in (actions if part == "actions" else getattr(episode, part)).items():
            seen = _described(name if part == "frames" else None, rows.dtype, rows.shape[1:])
            stated, is_extra = known.get(name, seen), name in episode.extras
            feature = stated if _is_alike(stated, seen) else seen
            is_right = feature.is_extra == is_extra
            found[name] = feature if is_right else dataclasses.replace(feature, is_extra=is_extra)
    return {"instruction": TEXT} | found


def observed(features: Features) -> dict[str, Feature]:
    """Pick the fields that an `Episode` holds under `observations`."""
    return {
        name: feature
        for name, feature in features.items()
        if name not in PER_ACTION and feature.kind not in ("image", "text") and not feature.is_extra
    }


def non_camera_observations(episode: Episode) -> dict[str, Array]:
    """Pick an episode's observations that come from no camera."""
    known = episode.features
    return {k: rows for k, rows in episode.observations.items() if not known.get(k, TEXT).is_drawn}


def cameras_in(features: Features) -> tuple[str, ...]:
    """Name the fields that an `Episode` holds under `frames`."""
    return tuple(name for name, feature in features.items() if feature.kind == "image")


def _meanings(given: str | Sequence[str], count: int) -> tuple[str, ...]:
    meanings = (given,) * count if isinstance(given, str) else tuple(given)
    for meaning in meanings:
        if meaning not in get_args(ActionMeaning):
            raise unknown_name("meaning of an action", meaning, get_args(ActionMeaning))
    if len(meanings) != count:
        raise UsageError(f"an action of {count} dimensions has {len(meanings)} meanings")
    return meanings


@functools.lru_cache(1024)
def _described(camera: str | None, dtype: Any, shape: tuple[int, ...]) -> Feature:
    """Describe a row of a camera's frames, or else of numbers or texts."""
    if camera is not None:
        return Feature.image(camera, *shape[:2])
    is_text = dtype.kind not in "biuf"
    return Feature("text" if is_text else "vector", str if is_text else dtype, shape)


def _is_alike(first: Feature, second: Feature) -> bool:
    """Tell whether two features describe the same type and shape."""
    kinds = [each.kind if each.kind in ("text", "image") else "" for each in (first, second)]
    is_same_type = first.kind == "text" or first.dtype == second.dtype
    return kinds[0] == kinds[1] and is_same_type and first.shape == second.shape
