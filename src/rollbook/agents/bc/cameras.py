"""The cameras that a cloned policy reads, and how their training frames were made."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.preparation import Preparation
from rollbook.agents.training_data import drawn_with
from rollbook.core.errors import UsageError
from rollbook.core.feature import Features
from rollbook.data.mix import MixComponent
from rollbook.rendering.config import RenderConfig


def clouds_in(features: Features) -> list[str]:
    """Name the point clouds among `features`."""
    return [name for name, feature in features.items() if feature.kind == "points"]


def pictures_of(
    components: Sequence[MixComponent], config: BcConfig
) -> tuple[list[str], Mapping[str, Any]]:
    """Name the cameras or the cloud to read, and give the fields of a `BcCard` that describe them.

    Raises a `UsageError` if the datasets' pictures differ in more than their looks.
    """
    found = _descriptions(components, config, at_stored_size=False)
    if len({described.get("size") for _, described in found}) > 1:  # some were resized to fit
        found = _descriptions(components, config, at_stored_size=True)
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
    view, component = RenderConfig.parse(first), components[0]
    stored = dict(zip(names, component.cameras, strict=True)) if config.pixels else {}
    return names, {
        "view": view,
        "jpeg_quality": quality,
        "frame_sizes": {name: component.features[key].shape[:2] for name, key in stored.items()},
        "lossless_cameras": [
            name
            for name, key in stored.items()
            if component.features[key].camera not in view.cameras
            and name not in view.cameras
            and component.encoding(key) is None
        ],
    }


def _descriptions(
    components: Sequence[MixComponent], config: BcConfig, *, at_stored_size: bool
) -> list[tuple[Path, dict[str, Any]]]:
    """Describe the pictures of each dataset, or of each of its sources if rollbook drew them."""
    found = []
    for component in components:
        names = tuple(clouds_in(component.features)[:1]) if config.points else component.cameras
        if not names:
            lacking = "point cloud" if config.points else "camera"
            raise UsageError(
                f"{component.path} has no {lacking}, which `inputs: {config.inputs}` needs"
            )
        views = drawn_with(component, at_stored_size=at_stored_size)
        for view, quality in views:
            inputs = names if config.points else _names_in_play(component, view)
            stored = {"jpeg_quality": None if config.points else quality, "inputs": inputs}
            found.append((component.path, view.model_dump() | stored))
        if not views:
            found.append((component.path, {"inputs": names}))
    return found


def _names_in_play(component: MixComponent, view: RenderConfig) -> tuple[str, ...]:
    """Name a dataset's cameras as the policy is shown them: those of `view`, and the task's own.

    An export may store a camera under another name, which a transform did not choose.
    """
    renamed = Preparation.of(component.lazy_episode(0, cameras=())).renamed
    # The first release's RLDS kept no other trace of a camera than its key.
    by_key = {"rgb": view.cameras[0]} | {f"rgb_{camera}": camera for camera in view.cameras}
    names = []
    for key in component.cameras:
        camera = component.features[key].camera or key
        known = camera if camera in view.cameras else by_key.get(camera, camera)
        names.append(key if key in renamed else known)
    return tuple(names)
