"""Play stored episodes again and write them to a new store together with their frames."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.progress import progress
from rollbook.envs.metaworld.catalogue import CAMERAS
from rollbook.envs.metaworld.pose import Pose, PoseReader
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.renderer import is_turned, make_renderer, orient
from rollbook.store.layout import LAYOUT_NAMES
from rollbook.store.reader import Store
from rollbook.store.writer import StoreWriter

_BATCH_PIXELS = 2**22
# About a millimetre, under a pixel: frames from further off would not show the stored states.
_MAX_DRIFT = 1e-3


def render(out: Path, episodes: Path, *, config: RenderConfig, workers: int = 1) -> dict[str, Any]:
    """Copy the store at `episodes` to `out` with new frames, and return its counts."""
    if not config.cameras:
        raise UsageError("name at least one camera to render")
    store = Store(episodes)
    simulator = Simulator(store.task)
    reader = PoseReader(simulator, config.goal_marker)
    writer = StoreWriter(out, config.layout)
    batch = max(1, _BATCH_PIXELS // (config.size[0] * config.size[1] * len(config.cameras)))
    with (
        closing(make_renderer(simulator.model, config, workers)) as renderer,
        progress(f"render {store.task}", store.steps + len(store)) as advance,
    ):
        for index, episode in enumerate(store.episodes(cameras=())):
            poses = list(_poses(episode, simulator, reader, f"{episodes}, episode {index}"))
            steps = [poses[:-1][start : start + batch] for start in range(0, len(episode), batch)]
            for part in [*steps, final := poses[-1:]]:
                for camera, frames in renderer.draw(part).items():
                    turned = orient(frames, camera, config.orientation)
                    writer.add_frames(camera, turned, final=part is final)
                advance(len(part))
            writer.add(episode)
    writer.finish(store.attributes | _root_attributes(config), _array_attributes(config))
    return {"task": store.task, "episodes": writer.episodes, "steps": writer.steps}


def _poses(episode: Episode, simulator: Simulator, reader: PoseReader, name: str) -> Iterator[Pose]:
    observation = simulator.reset(episode.seed)
    for step, stored in enumerate(episode.observations["state"]):
        if not np.abs(observation["state"] - stored).max() <= _MAX_DRIFT:
            raise DataError(
                f"{name}, step {step}: the seed and actions do not lead to the stored state, "
                "so the frames would show something else; `rollbook validate` tells more"
            )
        yield reader.read()
        if step < len(episode):
            observation = simulator.step(episode.action[step]).observation


def _root_attributes(config: RenderConfig) -> dict[str, Any]:
    return {
        "cameras": {
            name: {"dataset": name, "index": index, "mj_id": CAMERAS.index(name)}
            | _picture_attributes(name, config)
            for index, name in enumerate(config.cameras)
        },
        "camera_id_map_used": {name: CAMERAS.index(name) for name in config.cameras},
        "flip_vertical": config.orientation == "flip_vertical",
        "image_layout": LAYOUT_NAMES[config.layout],
        "image_size": list(config.size),
        "render_mode": "rgb_array",
        "render_backend": config.backend,
        "render_quality": config.quality,
        "orientation": config.orientation,
        "goal_marker": config.goal_marker,
    }


def _array_attributes(config: RenderConfig) -> dict[str, dict[str, Any]]:
    return {
        f"{group}/{name}": {"source_camera_name": name, "layout": config.layout.upper()}
        | _picture_attributes(name, config)
        for group in ("data", "final")
        for name in config.cameras
    }


def _picture_attributes(camera: str, config: RenderConfig) -> dict[str, Any]:
    return {
        "color": "rgb",
        "flip_vertical": config.orientation == "flip_vertical",
        "rotate_180": is_turned(camera, config.orientation),
    }
