"""The cameras that a cloned policy reads, and how their training frames were made."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.preparation import Preparation
from rollbook.agents.training_data import drawn_with
from rollbook.core.errors import UsageError
from rollbook.core.feature import Features
from rollbook.data.portion import Share
from rollbook.rendering.config import RenderConfig


def clouds_in(features: Features) -> list[str]:
    """Name the point clouds among `features`."""
    return [name for name, feature in features.items() if feature.kind == "points"]


def pictures_of(shares: Sequence[Share], config: BcConfig) -> tuple[list[str], Mapping[str, Any]]:
    """Name the cameras or the cloud to read, and give the fields of a `BcCard` that describe them.

    Raises a `UsageError` if the datasets' pictures differ in more than their looks.
    """
    found = _descriptions(shares, config, at_stored_size=False)
    if len({described.get("size") for _, described in found}) > 1:  # some were resized to fit
        found = _descriptions(shares, config, at_stored_size=True)
    if any(described.get("look") != found[0][1].get("look") for _, described in found):
        found = [(path, described | {"look": None}) for path, described in found]  # tested plain
    first_path, first = found[0]
    for path, other in found:
        if key := next((key for key in first if other.get(key, first[key]) != first[key]), None):
            raise UsageError(
                f"{first_path} has {key} {first[key]} and {path} has "
                f"{other[key]}; one policy needs the same pictures throughout"
            )
    names = list(first.pop("inputs"))
    if any("size" not in described for _, described in found):
        return names, {}
    quality = first.pop("jpeg_quality")
    view, share = RenderConfig.parse(first), shares[0]
    stored = dict(zip(names, share.cameras, strict=True)) if config.pixels else {}
    return names, {
        "view": view,
        "jpeg_quality": quality,
        "frame_sizes": {name: share.features[key].shape[:2] for name, key in stored.items()},
        "lossless_cameras": [
            name
            for name, key in stored.items()
            if share.features[key].camera not in view.cameras
            and name not in view.cameras
            and share.encoding(key) is None
        ],
    }


def _descriptions(
    shares: Sequence[Share], config: BcConfig, *, at_stored_size: bool
) -> list[tuple[Path, dict[str, Any]]]:
    """Describe the pictures of each dataset, or of each of its sources if rollbook drew them."""
    found = []
    for share in shares:
        names = tuple(clouds_in(share.features)[:1]) if config.points else share.cameras
        if not names:
            lacking = "point cloud" if config.points else "camera"
            raise UsageError(
                f"{share.path} has no {lacking}, which `inputs: {config.inputs}` needs"
            )
        views = drawn_with(share, at_stored_size=at_stored_size)
        for view, quality in views:
            inputs = names if config.points else _names_in_play(share, view)
            stored = {"jpeg_quality": None if config.points else quality, "inputs": inputs}
            found.append((share.path, view.model_dump() | stored))
        if not views:
            found.append((share.path, {"inputs": names}))
    return found


def _names_in_play(share: Share, view: RenderConfig) -> tuple[str, ...]:
    """Name a dataset's cameras as the policy is shown them: those of `view`, and the task's own.

    An export may store a camera under another name, which a transform did not choose.
    """
    renamed = Preparation.of(share.lazy_episode(0, cameras=())).renamed
    # The first release's RLDS kept no other trace of a camera than its key.
    by_key = {"rgb": view.cameras[0]} | {f"rgb_{camera}": camera for camera in view.cameras}
    names = []
    for key in share.cameras:
        camera = share.features[key].camera or key
        known = camera if camera in view.cameras else by_key.get(camera, camera)
        names.append(key if key in renamed else known)
    return tuple(names)
