"""The stage that adds camera frames to episodes."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.core.needs import Cost
from rollbook.core.registry import CONSUMERS, TASKS
from rollbook.core.settings import merged
from rollbook.rendering.config import MAIN_CAMERA, PICTURE_VERSION, RenderConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import LONGEST_EPISODE, RENDERING, Volume, cost_at, volume_of
from rollbook.stages.job import Job
from rollbook.stages.stage import ZARR_LIBRARIES, Rule, Stage

_SHARE_OF_LOSSLESS = {"lossless": 1, "jpeg": 0.6, "video": 0.08, "on_demand": 0}


class Render(Stage):
    """Adds camera frames. With the parameter `span`, a job draws only those episodes."""

    name, version, config, role = "render", PICTURE_VERSION, RenderConfig, "rendering"
    function = "rollbook.sim.render:render"
    libraries = (*ZARR_LIBRARIES, "numba")
    preloads, works_on_threads = "rendering", True
    rules = (Rule("render", "data/datasets/{task}.zarr", "{task}"),)
    takes_workers = resumes = is_incremental = True

    def job(self, episodes: Artifact, task: str, config: RenderConfig, out: Path) -> Job:
        """Build the job that draws the `episodes` of `task`."""
        return Job(self, out, {"config": config}, (episodes,)).simulating([task])

    def volume(self, job: Job) -> Volume:
        """Count the episodes and pixels. Depth and segmentation take twice as much as colour."""
        config: RenderConfig = job.params["config"]
        first, end = job.params.get("span", (0, volume_of(job.inputs[0]).episodes))
        frame = max(map(math.prod, map(config.size_of, config.cameras))) * (1 + 2 * config.is_3d)
        held_mb = LONGEST_EPISODE * (len(config.cameras) + 2) * frame * 3 / 1e6
        is_on_demand = config.frames == "on_demand"
        return Volume(
            end - first,
            len(config.cameras) * frame,
            held_mb=held_mb + RENDERING.memory_mb * is_on_demand,
            is_drawn_on_demand=is_on_demand,
        )

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the pixels, and from how they are kept."""
        share = _SHARE_OF_LOSSLESS[job.params["config"].frames]
        rate = RENDERING._replace(bytes_a_pixel=RENDERING.bytes_a_pixel * share)
        return cost_at(rate, [self.volume(job)._replace(is_drawn_on_demand=False)])

    def needs_gpu(self, job: Job) -> bool:
        """Ask for a GPU if the job draws with OpenGL."""
        return bool(job.params["config"].backend == "mujoco")

    def group(self, job: Job) -> str | None:
        """A task's frames are drawn, validated and exported in one submission."""
        return None if "span" in job.params else "frames"


RENDER = Render()


def has_opengl_upstream(job: Job) -> bool:
    """Tell whether any frames that went into a job were drawn with OpenGL."""
    return any(maker.stage is RENDER and RENDER.needs_gpu(maker) for maker in job.ancestors())


def fit_cameras(task: str, config: RenderConfig, *, is_own_choice: bool) -> RenderConfig:
    """Check the cameras against the task's, if it lists them.

    A task that lists none is drawn by its usual cameras, or else its main one, in place of other
    tasks' cameras, unless those were chosen for this very task.
    """
    if known := TASKS.get(task).cameras:
        config.check_cameras(known)
    elif config.cameras and not is_own_choice and listed_cameras().issuperset(config.cameras):
        cameras = TASKS.get(task).usual_cameras or (MAIN_CAMERA,)
        placements = {k: v for k, v in config.placements.items() if k not in config.cameras}
        return config.model_copy(update={"cameras": cameras, "placements": placements})
    return config


def listed_cameras() -> set[str]:
    """Name the cameras that are known without starting a simulator."""
    return {camera for task in TASKS.all().values() for camera in task.cameras}


def config_for_consumer(consumer: str, *changes: Mapping[str, Any], task: str = "") -> RenderConfig:
    """Give the pictures that a training program wants, with each of the `changes` laid over."""
    wanted = CONSUMERS.get(consumer).for_task(task).render
    config = RenderConfig.parse(wanted, f"the consumer {consumer}: render")
    for change in changes:
        given = RenderConfig.parse(change, f"export.for.{consumer}.render")
        layers = (layer.model_dump(exclude_unset=True) for layer in (config, given))
        config = RenderConfig.parse(merged(*layers))
    return config
