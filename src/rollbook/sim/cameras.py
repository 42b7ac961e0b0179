"""Take pictures of a task, alike for datasets, policies and videos."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rollbook.core.episode import Array, Frames
from rollbook.core.errors import UsageError
from rollbook.core.feature import Feature
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.rendering.config import MAIN_CAMERA, POINT_CLOUD, RenderConfig

_MOST_MODEL_BYTES = 128 * 2**20  # of model snapshots in one batch


class Shot(NamedTuple):
    """A moment, which can be drawn once the simulator has moved on."""

    pose: Any
    own: Frames | None  # the simulator's own picture
    seed: int  # its episode's seed, which fixes the look
    instruction: str


def in_batches(shots: Iterable[Shot], size: int) -> Iterator[list[Shot]]:
    """Group shots by `size`, or by fewer where each holds its own copy of large textures."""
    batch: list[Shot] = []
    held = 0
    for shot in shots:
        batch.append(shot)
        held += shot.pose.model.new_bytes if shot.pose and shot.pose.model else 0
        if len(batch) == size or held > _MOST_MODEL_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def resolve_cameras(simulator: Simulator, config: RenderConfig) -> RenderConfig:
    """Check the cameras against the simulator's, and put its main one in place of `main`."""
    known, task = simulator.cameras, simulator.task
    if not known:
        raise UsageError(
            f"{task} has neither a MuJoCo model nor a render(); give it `render: {{cameras: []}}`"
        )
    try:
        config.check_cameras(known)
    except UsageError as error:
        raise UsageError(f"{task}: {error}") from None

    def real_name(name: str) -> str:
        return known[0] if name == MAIN_CAMERA and name not in known else name

    changes = {
        "cameras": tuple(dict.fromkeys(map(real_name, config.cameras))),
        "placements": {real_name(name): placement for name, placement in config.placements.items()},
        "points": config.points.model_copy(
            update={"cameras": tuple(map(real_name, config.points.cameras))}
        ),
    }
    view = config.model_copy(update=changes)
    needs_model = view.is_3d or view.look or simulator.own_camera in view.placements
    if (needs_model and simulator.own_camera in view.all_cameras) or (
        view.placements and not simulator.model
    ):
        raise UsageError(
            f"{task}: the camera {simulator.own_camera} is the environment's own render(); depth, "
            "points, looks and placed cameras need a camera of a MuJoCo model"
        )
    if taken := rendered_fields(view, simulator).keys() & simulator.features.keys():
        raise UsageError(
            f"{task}: a picture cannot be stored as {min(taken)}, which it observes itself"
        )
    return view


def rendered_fields(view: RenderConfig, simulator: Simulator) -> dict[str, Feature]:
    """Describe the fields that rendering with `view` gives for one step."""
    found, model = {}, simulator.model
    for name in view.cameras:
        size, floats = view.size_of(name), partial(Feature, dtype=np.float32, camera=name)
        if "rgb" in view.modalities:
            found[name] = Feature.image(name, *size)
        if "depth" in view.modalities:
            found[f"{name}_depth"] = floats("depth", shape=size, unit="m")
        if "segmentation" in view.modalities:
            from rollbook.rendering.listing import body_labels

            found[f"{name}_segmentation"] = Feature(
                "segmentation", np.int16, size, name, labels=body_labels(model)
            )
        if view.is_3d:
            found[f"{name}_intrinsics"] = floats("vector", shape=(3, 3))
            found[f"{name}_extrinsics"] = floats("vector", shape=(4, 4))
    if view.cloud_cameras:
        found[POINT_CLOUD] = Feature("points", np.float32, (view.points.count, 6))
    return found


class Cameras:
    """The cameras of a `RenderConfig`, for any simulator of one task."""

    def __init__(
        self, simulator: Simulator, config: RenderConfig, workers: int = 1, episodes: int = 1
    ) -> None:
        """Start the renderer. `episodes` is how many are drawn side by side, to size its cache."""
        self.view = view = resolve_cameras(simulator, config)
        self.fields, self._model = rendered_fields(view, simulator), simulator.model
        self._own = simulator.own_camera if simulator.own_camera in view.cameras else None
        aimed = {name for name, placement in view.placements.items() if placement.target}
        self._upside_down = (
            set(simulator.upside_down) - aimed if view.orientation == "upright" else ()
        )
        self._words = " ".join(getattr(TASKS.find(simulator.task), "instructions", ()))
        self._renderer = None
        if drawn := tuple(name for name in view.cameras if name != self._own):
            from rollbook.rendering.renderer import make_renderer

            part = view.model_copy(update={"cameras": drawn})
            self._renderer = make_renderer(simulator.model, part, workers, episodes)

    def shoot(self, simulator: Simulator, seed: int = 0, instruction: str = "") -> Shot:
        """Take a snapshot of the simulator's present pose, to be drawn later."""
        pose = simulator.pose(self.view.goal_marker) if self._renderer else None
        own = _resized(simulator.draw(), self.view.size) if self._own else None
        return Shot(pose, own, seed, instruction)

    def draw(self, shots: Sequence[Shot]) -> dict[str, Array]:
        """Give the rows of each of `fields`, the way up that `orientation` asks."""
        arrays = self._draw_model(self._renderer, shots) if self._renderer else {}
        if self._own:
            arrays[self._own] = np.array([shot.own for shot in shots])
        for name in self.view.cameras:
            across = -1 if self.is_turned(name) else 1
            down = -1 if self.view.orientation == "flip_vertical" else across
            for key in arrays.keys() & {name, f"{name}_depth", f"{name}_segmentation"}:
                arrays[key] = arrays[key][:, ::down, ::across]
            for axis, sign in enumerate((across, down)):
                if sign < 0 and self.view.is_3d:
                    centres = arrays[f"{name}_intrinsics"][:, axis, 2]
                    centres[:] = self.view.size_of(name)[1 - axis] - 1 - centres
                    arrays[f"{name}_extrinsics"][:, :3, axis] *= -1
        return {name: arrays[name] for name in self.fields}

    def is_turned(self, camera: str) -> bool:
        """Say whether frames get half a turn, which unlike a flip keeps left and right true."""
        return camera in self._upside_down

    def close(self) -> None:
        """Free the renderer."""
        if self._renderer:
            self._renderer.close()

    def _draw_model(self, renderer: Any, shots: Sequence[Shot]) -> dict[str, Array]:
        from rollbook.rendering.listing import empty_depth
        from rollbook.rendering.looks import LookContext

        contexts = [LookContext(shot.seed, f"{self._words} {shot.instruction}") for shot in shots]
        arrays: dict[str, Array] = renderer.draw([shot.pose for shot in shots], contexts)
        if names := self.view.cloud_cameras:
            from rollbook.rendering.cpu.points import Scan, point_cloud

            parts = ("", "_depth", "_intrinsics", "_extrinsics")
            usual = float(empty_depth(self._model))
            fars = (shot.pose.model.empty_depth if shot.pose.model else usual for shot in shots)
            scans = (
                [Scan(*(arrays[name + part][row] for part in parts)) for name in names]
                for row in range(len(shots))
            )
            arrays[POINT_CLOUD] = np.stack(
                [
                    point_cloud(row_scans, self.view.points, far)
                    for row_scans, far in zip(scans, fars, strict=True)
                ]
            )
        return arrays


def _resized(frame: Frames, size: tuple[int, int]) -> Frames:
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))
