"""Play stored episodes again and write them to a new store together with their frames."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Episode, Frames
from rollbook.core.errors import DataError, UsageError
from rollbook.core.progress import progress
from rollbook.envs.metaworld.catalogue import CAMERAS
from rollbook.envs.metaworld.pose import Pose, PoseReader
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.renderer import is_turned, make_renderer, orient
from rollbook.store.draft import Draft
from rollbook.store.layout import LAYOUT_NAMES, META_TYPES
from rollbook.store.parts import stretches
from rollbook.store.reader import Store

_BATCH_PIXELS = 2**22
# About a millimetre, under a pixel: frames from further off would not show the stored states.
_MAX_DRIFT = 1e-3


def render(
    out: Path,
    episodes: Path,
    *,
    config: RenderConfig,
    resume: Path,
    span: tuple[int, int] | None = None,
    earlier: Path | None = None,
    parts: Sequence[Path] = (),
    workers: int = 1,
) -> dict[str, Any]:
    """Copy the store at `episodes` to `out` with new frames, and return its counts.

    No episode is drawn that `resume`, an `earlier` store or one of the `parts` holds. With `span`,
    this job writes such a part.
    """
    if not config.cameras:
        raise UsageError("name at least one camera to render")
    store = Store(episodes)
    if store.game:
        raise UsageError(f"{episodes} holds a game, whose screens are stored already")
    same = _shared(store, Store(earlier)) if earlier else 0
    with Draft(resume, config.layout, earlier, same) as draft:
        writer, wanted = draft.writer, range(*span or (0, len(store)))
        for some, stored in stretches(wanted[writer.episodes :], parts):
            if stored is None:
                _draw(store, some, draft, config, workers)
            for episode in stored or ():
                writer.add(episode)
                draft.save_if_due()
        attributes = store.attributes | _root_attributes(config) | ({"span": span} if span else {})
        draft.finish(out, attributes, _array_attributes(config))
    return {"task": store.task, "episodes": writer.episodes, "steps": writer.steps}


def _shared(store: Store, earlier: Store) -> int:
    """Count the episodes that both stores start with."""

    def fields(episode: Episode) -> Iterator[Any]:
        yield from (*episode.observations.values(), *episode.per_action.values(), episode.task)
        yield from (getattr(episode, key) for key in META_TYPES if key != "episode_ends")

    pairs = zip(store.episodes(cameras=()), earlier.episodes(cameras=()), strict=False)
    alike = (all(map(np.array_equal, fields(new), fields(old))) for new, old in pairs)
    return sum(takewhile(bool, alike))


def _draw(store: Store, indices: range, draft: Draft, config: RenderConfig, workers: int) -> None:
    simulator, ends = Simulator(store.task), [0, *store.meta["episode_ends"].tolist()]
    rows = ends[indices.stop] - ends[indices.start] + len(indices)
    with (
        closing(make_renderer(simulator.model, config, workers)) as renderer,
        progress(f"render {store.task}", rows) as advance,
        # Simulating and compressing go on beside the drawing, each at most one batch away from it.
        ThreadPoolExecutor(2) as beside,
    ):
        batches = _batches(store, indices, simulator, config)
        upcoming, writing = beside.submit(next, batches, None), beside.submit(lambda: None)
        while batch := upcoming.result():
            upcoming = beside.submit(next, batches, None)
            frames = renderer.draw(batch.poses)
            writing.result()
            writing = beside.submit(_write, draft, batch, frames, config.orientation)
            advance(len(batch.poses))
            if workers == 1:
                upcoming.result()
                writing.result()
        writing.result()


class _Batch(NamedTuple):
    poses: list[Pose]
    ends: Episode | None  # the episode whose final observation is the last of the poses


def _batches(
    store: Store, indices: range, simulator: Simulator, config: RenderConfig
) -> Iterator[_Batch]:
    reader = PoseReader(simulator, config.goal_marker)
    size = max(1, _BATCH_PIXELS // (config.size[0] * config.size[1] * len(config.cameras)))
    for index in indices:
        episode = store.episode(index, cameras=())
        poses = _poses(episode, simulator, reader, f"{store.path}, episode {index}")
        for start in range(0, len(episode) + 1, size):
            yield _Batch(
                list(islice(poses, size)), episode if start + size > len(episode) else None
            )


def _write(draft: Draft, batch: _Batch, frames: dict[str, Frames], orientation: str) -> None:
    writer, steps = draft.writer, len(batch.poses) - (batch.ends is not None)
    for camera, raw in frames.items():
        turned = orient(raw, camera, orientation)
        writer.add_frames(camera, turned[:steps])
        writer.add_frames(camera, turned[steps:], final=True)
    if batch.ends is not None:
        writer.add(batch.ends)
        draft.save_if_due()


def _poses(episode: Episode, simulator: Simulator, reader: PoseReader, name: str) -> Iterator[Pose]:
    observation = simulator.reset(episode.seed or 0)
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
