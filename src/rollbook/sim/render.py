"""Play stored episodes again and write them to a new store together with their frames."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.catalogue import layout_of
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import cameras_in, undrawn
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.data.store.layout import LAYOUT_NAMES, schema_attribute
from rollbook.data.store.parts import stored_or_missing
from rollbook.data.store.reader import Store
from rollbook.data.store.resumable import ResumableStore
from rollbook.rendering.config import RenderConfig
from rollbook.sim.cameras import Cameras, Shot
from rollbook.sim.resimulate import why_it_differs
from rollbook.sim.rollout import retrace

_BATCH_PIXELS = 2**22
_OF_RENDERING = ("modalities", "points", "placements", "look", "segmentation_names")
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
    if "game" in store.attributes:
        raise UsageError(f"{episodes} holds a game, whose screens are stored already")
    same = _shared(store, Store(earlier)) if earlier else 0
    simulator = TASKS.get(store.task).make()
    with (
        closing(Cameras(simulator, config, workers)) as cameras,
        ResumableStore(resume, config.layout, earlier, same) as target,
    ):
        writer, wanted = target.writer, range(*span or (0, len(store)))
        for some, stored in stored_or_missing(wanted[writer.episodes :], parts):
            if stored is None:
                _draw(store, some, target, simulator, cameras, workers)
            for episode in stored or ():
                writer.add(episode)
                target.save_if_due()
        kept = {k: v for k, v in store.attributes.items() if k not in _OF_RENDERING}
        attributes = kept | _root_attributes(store, simulator, cameras)
        target.finish(
            out, attributes | ({"span": span} if span else {}), _array_attributes(cameras)
        )
    counts = {"episodes": writer.episodes, "steps": writer.steps}
    return {"task": store.task, "cameras": list(cameras.view.cameras), **counts}


def _shared(store: Store, earlier: Store) -> int:
    """Count the episodes that both stores start with."""

    def fields(episode: Episode) -> Iterator[Any]:
        yield from (*undrawn(episode).values(), *episode.per_action.values(), episode.task)
        yield from (episode.instruction, episode.seed, episode.success, *episode.metadata.values())

    pairs = zip(store.episodes(cameras=()), earlier.episodes(cameras=()), strict=False)
    alike = (all(map(np.array_equal, fields(new), fields(old))) for new, old in pairs)
    return sum(takewhile(bool, alike))


def _draw(
    store: Store,
    indices: range,
    target: ResumableStore,
    simulator: Simulator,
    cameras: Cameras,
    workers: int,
) -> None:
    ends = [0, *store.meta["episode_ends"].tolist()]
    rows = ends[indices.stop] - ends[indices.start] + len(indices)
    with (
        progress(f"render {store.task}", rows) as advance,
        # Simulating and compressing go on beside the drawing, each at most one batch away from it.
        ThreadPoolExecutor(1) as simulating,
        ThreadPoolExecutor(1) as compressing,
    ):
        batches = _batches(store, indices, simulator, cameras)
        upcoming, writing = simulating.submit(next, batches, None), compressing.submit(lambda: None)
        while batch := upcoming.result():
            upcoming = simulating.submit(next, batches, None)
            frames = cameras.draw(batch.shots)
            writing.result()
            writing = compressing.submit(_write, target, batch, frames, cameras_in(cameras.fields))
            advance(len(batch.shots))
            if workers == 1:
                upcoming.result()
                writing.result()
        writing.result()


class _Batch(NamedTuple):
    shots: list[Shot]
    ends: Episode | None  # the episode whose final observation is the last of the shots


def _batches(
    store: Store, indices: range, simulator: Simulator, cameras: Cameras
) -> Iterator[_Batch]:
    view = cameras.view
    pixels = sum(math.prod(view.size_of(name)) for name in view.all_cameras) * (1 + 2 * view.is_3d)
    size = max(1, _BATCH_PIXELS // pixels)
    for index in indices:
        episode = store.episode(index, store.observed_cameras)
        episode = replace(episode, observations=undrawn(episode))  # it may have been rendered
        shots = _shots(episode, simulator, cameras, f"{store.path}, episode {index}")
        for start in range(0, episode.rows, size):
            yield _Batch(
                list(islice(shots, size)), episode if start + size > len(episode) else None
            )


def _write(
    target: ResumableStore, batch: _Batch, drawn: dict[str, Array], images: Sequence[str]
) -> None:
    writer, steps = target.writer, len(batch.shots) - (batch.ends is not None)
    for name, rows in drawn.items():
        add = writer.add_frames if name in images else writer.add_rows
        add(name, rows[:steps])
        add(name, rows[steps:], final=True)
    if batch.ends is not None:
        writer.add(batch.ends)
        target.save_if_due()


def _shots(episode: Episode, simulator: Simulator, cameras: Cameras, name: str) -> Iterator[Shot]:
    # Where a layout says so, `state` shows all that a picture does. Speeds drift further.
    keys = ["state"] if layout_of(episode) else list(episode.observations)
    outcomes = retrace(simulator, episode.seed or 0, episode.action)
    for step in range(episode.rows):
        outcome = next(outcomes, None)
        if outcome is None or not all(
            _is_near(outcome.observation.get(key), episode.observations[key][step]) for key in keys
        ):
            raise DataError(
                f"{name}, step {step}: the seed and actions do not lead to the stored state, "
                "so the frames would show something else; `rollbook validate` tells more"
                + why_it_differs(episode.task, "state")
            )
        yield cameras.shoot(simulator, episode.seed or 0, episode.instruction)


def _is_near(simulated: Array | None, stored: Array) -> bool:
    if simulated is None or simulated.shape != stored.shape:
        return False
    return bool(np.abs(simulated.astype(float) - stored).max() <= _MAX_DRIFT)


def _root_attributes(store: Store, simulator: Simulator, cameras: Cameras) -> dict[str, Any]:
    config, model = cameras.view, simulator.model
    known = {model.camera(index).name: index for index in range(model.ncam)} if model else {}
    ids = {name: known.get(name, -1) for name in config.cameras}
    drawn = {n: {"dataset": n, "mj_id": ids[n]} | _picture_attributes(n, cameras) for n in ids}
    simulated = {
        k: each
        for k, each in store.features.items()
        if not each.is_drawn or k in store.observed_cameras
    }
    more = {name: each for name, each in cameras.fields.items() if each.kind != "image"}
    bodies = next((each.labels for each in more.values() if each.labels), None)
    return {
        **(schema_attribute(simulated | more) if more or "features" in store.attributes else {}),
        **({"segmentation_names": list(bodies)} if bodies else {}),
        **config.model_dump(mode="json", include=set(_OF_RENDERING), exclude_defaults=True),
        "cameras": {
            name: drawn.get(name, {}) | {"index": index}
            for index, name in enumerate((*cameras_in(cameras.fields), *store.observed_cameras))
        },
        "camera_id_map_used": ids,
        "flip_vertical": config.orientation == "flip_vertical",
        "image_layout": LAYOUT_NAMES[config.layout],
        "image_size": list(config.size),
        "render_mode": "rgb_array",
        "render_backend": config.backend,
        "render_quality": config.quality,
        "orientation": config.orientation,
        "goal_marker": config.goal_marker,
    }


def _array_attributes(cameras: Cameras) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {
        name: {"source_camera_name": name, "layout": cameras.view.layout.upper()}
        | _picture_attributes(name, cameras)
        for name in cameras_in(cameras.fields)
    }
    found |= {
        name: {"names": list(each.labels)} for name, each in cameras.fields.items() if each.labels
    }
    return {f"{group}/{name}": each for group in ("data", "final") for name, each in found.items()}


def _picture_attributes(camera: str, cameras: Cameras) -> dict[str, Any]:
    return {
        "color": "rgb",
        "flip_vertical": cameras.view.orientation == "flip_vertical",
        "rotate_180": cameras.is_turned(camera),
    }
