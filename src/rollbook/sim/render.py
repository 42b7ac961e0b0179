"""Play stored episodes again and write them to a new store together with their frames."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.artifacts.manifest import read_manifest
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import cameras_in
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator, Task
from rollbook.data.checks.replays import REPORT_FILE
from rollbook.data.fields import DataPath
from rollbook.data.formats.store.layout import (
    GENERATION_FILE,
    LAYOUT_NAMES,
    OF_SPECIAL_FRAMES,
    schema_attribute,
)
from rollbook.data.formats.store.parts import stored_or_missing
from rollbook.data.formats.store.reader import Store
from rollbook.data.formats.store.resumable import ResumableStore
from rollbook.data.opening import open_dataset
from rollbook.rendering.config import RenderConfig
from rollbook.sim.cameras import Cameras, Shot, in_batches
from rollbook.sim.episodes import simulator_for
from rollbook.sim.frame_writer import FrameWriter, array_name
from rollbook.sim.on_demand import recipe_of
from rollbook.sim.shots import shots_of
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.sim.simulate.run import simulate
from rollbook.sim.simulate.survey import task_to_render

_BATCH_PIXELS = 2**22
_RENDER_ATTRIBUTES = (
    "modalities",
    "points",
    "placements",
    "look",
    "segmentation_names",
    *OF_SPECIAL_FRAMES,
)


def render(
    out: Path,
    episodes: DataPath,
    *,
    config: RenderConfig,
    resume: Path,
    span: tuple[int, int] | None = None,
    earlier: Path | None = None,
    parts: Sequence[Path] = (),
    workers: int = 1,
) -> dict[str, Any]:
    """Write the dataset at `episodes` to `out` as a store with new frames, and return its counts.

    No episode is drawn that `resume`, an `earlier` store or one of the `parts` holds. With `span`,
    this job writes such a part.
    """
    if not config.cameras:
        raise UsageError("name at least one camera to render")
    dataset, losses = open_dataset(episodes), {}
    with ExitStack() as stack:
        if isinstance(dataset, Store):
            store, is_proven = dataset, _is_from_this_simulator(dataset)
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            losses = {"left_out": _simulate_first(folder, episodes, dataset, workers)["left_out"]}
            store, is_proven = Store(folder), True
        task = _drawable_task(store.task, dataset)
        simulator = stack.enter_context(closing(simulator_for(store.episode_without_images(0))))
        cameras = stack.enter_context(closing(Cameras(simulator, config, workers)))
        same = _shared(store, Store(earlier)) if earlier else 0
        target = stack.enter_context(ResumableStore(resume, config.layout, earlier, same))
        writer, wanted = target.writer, range(len(store))[slice(*span or (None,))]
        if not wanted:  # the plan's count of episodes was only a bound
            return {}
        frames = FrameWriter(target, cameras, store.fps)
        for indices, stored in stored_or_missing(wanted[writer.episodes :], parts):
            if stored is None:
                batches = _batches(store, indices, simulator, cameras, is_proven=is_proven)
                _draw(store, indices, batches, frames, cameras, workers)
            else:
                for part, index in stored:
                    frames.copy(part, index, _simulated(part, index))
        kept = {k: v for k, v in store.attributes.items() if k not in _RENDER_ATTRIBUTES}
        attributes = kept | _root_attributes(store, simulator, cameras)
        target.finish(
            out,
            attributes | ({"span": (wanted.start, wanted.stop)} if span else {}),
            _array_attributes(cameras),
        )
        for name in (REPORT_FILE, GENERATION_FILE):
            if (store.path / name).is_file():
                shutil.copyfile(store.path / name, out / name)
    counts = {"episodes": writer.episodes, "steps": writer.steps}
    return {"task": task.name, "cameras": list(cameras.view.cameras), **counts, **losses}


def _drawable_task(name: str, dataset: Dataset) -> Task:
    if (task := TASKS.get(name)).make_unreduced:
        raise UsageError(f"{dataset.path} holds a game, whose screens are stored already")
    return task


def _simulate_first(out: Path, path: DataPath, dataset: Dataset, workers: int) -> dict[str, Any]:
    """Make a store of a dataset in another format, from its recorded states if it has them."""
    task = _drawable_task(task_to_render(dataset), dataset).name
    return simulate(out, path, config=SimulateConfig(), task=task, workers=workers)


def _shared(store: Store, earlier: Store) -> int:
    """Count the episodes that both stores start with."""

    def fields(episode: Episode) -> Iterator[Any]:
        yield from (*episode.observations.values(), *episode.per_action.values(), episode.task)
        yield from (*episode.extras.values(), episode.split, str(episode.provenance))
        yield from (episode.instruction, episode.seed, episode.success, *episode.metadata.values())

    pairs = zip(
        *(map(data.episode_without_images, range(len(data))) for data in (store, earlier)),
        strict=False,
    )
    alike = (all(map(np.array_equal, fields(new), fields(old))) for new, old in pairs)
    return sum(takewhile(bool, alike))


def _draw(
    store: Store,
    indices: range,
    batches: Iterator["_Batch"],
    target: FrameWriter,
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
        upcoming, writing = simulating.submit(next, batches, None), compressing.submit(lambda: None)
        while batch := upcoming.result():
            upcoming = simulating.submit(next, batches, None)
            frames = cameras.draw(batch.shots)
            writing.result()
            writing = compressing.submit(target.add, frames, batch.ends)
            advance(len(batch.shots))
            if workers == 1:
                upcoming.result()
                writing.result()
        writing.result()


class _Batch(NamedTuple):
    shots: list[Shot]
    ends: Episode | None  # the episode whose final observation is the last of the shots


def _batches(
    store: Store, indices: range, simulator: Simulator, cameras: Cameras, *, is_proven: bool
) -> Iterator[_Batch]:
    view = cameras.view
    pixels = sum(math.prod(view.size_of(name)) for name in view.all_cameras) * (1 + 2 * view.is_3d)
    size = max(1, _BATCH_PIXELS // pixels)
    for index in indices:
        episode, where = _simulated(store, index), f"{store.path}, episode {index}"
        shots = shots_of(
            episode, range(episode.rows), simulator, cameras, where=where, is_proven=is_proven
        )
        remaining = episode.rows
        for batch in in_batches(shots, size):
            remaining -= len(batch)
            yield _Batch(batch, None if remaining else episode)


def _is_from_this_simulator(store: Store) -> bool:
    """Tell whether the installed simulator made it. The job has checked its manifest's digests."""
    with suppress(DataError):
        chain = read_manifest(store.path).chain.values()
        now = {name: metadata.version(name) for name in TASKS.get(store.task).packages}
        made = (origin for origin in chain if origin.role != "check")
        return all(
            origin.role in ("collection", "rendering") and origin.simulators == now
            for origin in made
        )
    return False


def _simulated(store: Store, index: int) -> Episode:
    """Read all that the simulator gave of an episode, which may have been rendered since."""
    return replace(
        store.episode_without_images(index),
        frames={name: store.frames(index, name) for name in store.observed_cameras},
    )


def _root_attributes(store: Store, simulator: Simulator, cameras: Cameras) -> dict[str, Any]:
    config, model = cameras.view, simulator.model
    known = {model.camera(index).name: index for index in range(model.ncam)} if model else {}
    ids = {name: known.get(name, -1) for name in config.cameras}
    drawn = {n: {"dataset": n, "mj_id": ids[n]} | _picture_attributes(n, cameras) for n in ids}
    simulated = {
        k: feature
        for k, feature in store.features.items()
        if not feature.is_drawn or k in store.observed_cameras
    }
    more = {name: feature for name, feature in cameras.fields.items() if feature.kind != "image"}
    bodies = next((feature.labels for feature in more.values() if feature.labels), None)
    return {
        **(schema_attribute(simulated | more) if more or "features" in store.attributes else {}),
        **({"segmentation_names": list(bodies)} if bodies else {}),
        **config.model_dump(
            mode="json", include=set(_RENDER_ATTRIBUTES) - {"frames"}, exclude_defaults=True
        ),
        **_special_attributes(store.task, cameras),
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


def _special_attributes(task: str, cameras: Cameras) -> dict[str, Any]:
    """Give the attributes that describe fields kept as JPEG files, videos or digests."""
    kept = cameras.view.frames
    special = {
        k: feature
        for k, feature in cameras.fields.items()
        if kept == "on_demand" or feature.kind == "image"
    }
    if kept == "lossless" or not special:
        return {}
    recipe = {"recipe": recipe_of(task, cameras.view)} if kept == "on_demand" else {}
    return {"frames": kept, "drawn": schema_attribute(special)["features"], **recipe}


def _array_attributes(cameras: Cameras) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {
        name: {"source_camera_name": name, "layout": cameras.view.layout.upper()}
        | _picture_attributes(name, cameras)
        for name in cameras_in(cameras.fields)
    }
    found |= {
        name: {"names": list(feature.labels)}
        for name, feature in cameras.fields.items()
        if feature.labels
    }
    return {
        f"{group}/{array_name(name, cameras)}": feature
        for group in ("data", "final")
        for name, feature in found.items()
    }


def _picture_attributes(camera: str, cameras: Cameras) -> dict[str, Any]:
    return {
        "color": "rgb",
        "flip_vertical": cameras.view.orientation == "flip_vertical",
        "rotate_180": cameras.is_turned(camera),
    }
