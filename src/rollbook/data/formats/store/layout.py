"""What a store's attributes say of its arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature, Features
from rollbook.core.registry import TASKS

FORMAT_VERSION = 1
_WITH_SPECIAL_FRAMES = 2  # a store whose attribute `frames` says that they are not plain arrays
NEWEST_VERSION = 3  # a store with videos, or with texts under `meta/` as `simulate` writes them
OF_SPECIAL_FRAMES = ("frames", "drawn", "recipe")  # the attributes that only such a store has
JPEG_QUALITY = 95
DIGEST_BYTES = 16
VIDEOS = "videos"  # the folder of a store's videos
VIDEO_CRF, KEYFRAME_INTERVAL = 20, 10
VIDEO_ENCODING = "video of a store"  # as `Dataset.encoding` names it
VIDEO_FPS_IF_UNKNOWN = 10
# By the way in which frames are kept: what ends the name of the array that stands in for them.
STAND_INS = {"on_demand": "_sha256", "video": "_summary"}

ImageLayout = Literal["chw", "hwc"]
LAYOUT_NAMES: dict[ImageLayout, str] = {"chw": "NCHW_uint8", "hwc": "NHWC_uint8"}

# Fields of `Episode` under `meta/`, one row an episode. Its metadata lies beside them.
LABEL_TYPES = {"seed": np.int64, "success": np.bool_, "truncated": np.bool_}
LABEL_NAME = r"(\w[\w.-]*/)?\w[\w.-]*"  # in a group, as in robomimic's `mask/better`, or not
SPLIT = "split"  # among the texts under `meta/`
GENERATION_FILE = "generation.json"  # the record that `generate` leaves in a store
REWARD = Feature("vector", np.float32)


def read_attributes(folder: Path) -> Any:
    """Read a zarr group's `.zattrs`, which may list thousands of instructions."""
    return read_json(folder / ".zattrs", DataError, MAX_BYTES)


def video_path(store: Path, camera: str, episode: int) -> Path:
    """Give the place of an episode's video."""
    return store / VIDEOS / camera / f"{episode:06d}.mp4"


def version_of(attributes: Mapping[str, Any]) -> int:
    """Give the oldest format version that can hold a store."""
    if attributes.get("texts") or attributes.get("frames") == "video":
        return NEWEST_VERSION
    return _WITH_SPECIAL_FRAMES if "frames" in attributes else FORMAT_VERSION


def schema_attribute(features: Features) -> dict[str, Any]:
    """Give the root attribute that states `features`: a list, since their order matters."""
    numbers = {name: feature for name, feature in features.items() if feature.kind != "text"}
    return {"features": [{"name": name, **feature.as_json()} for name, feature in numbers.items()]}


def stated_schema(attributes: Mapping[str, Any]) -> dict[str, Feature] | None:
    """Undo `schema_attribute`. None if there is no such attribute, or it is something else."""
    try:
        return {
            str(entry["name"]): Feature.from_json({k: entry[k] for k in entry if k != "name"})
            for entry in attributes["features"]
        }
    except (LookupError, TypeError, ValueError, OverflowError):
        return None


def implied_schema(attributes: Mapping[str, Any]) -> tuple[dict[str, Feature], list[str]] | None:
    """Give the features and the labels of a store that states neither: a game's or Meta-World's."""
    if "game" in attributes:
        features = {
            "ram": Feature("vector", np.uint8, (128,)),
            "screen": Feature.image("screen", -1, -1),
            "action": Feature("vector", np.float32, (1,)),
        }
        return features | {"reward": REWARD}, ["seed", "truncated"]
    task = TASKS.find(str(attributes.get("env_name")))
    if task is None or "action" not in task.features:
        return None
    features = {**task.features, "expert_action": task.features["action"], "reward": REWARD}
    return features, ["seed", "success", *task.metadata_keys, "attempt", "noisy"]
