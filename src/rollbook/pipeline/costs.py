"""What a job is expected to take, in memory, time and disk.

The figures are those of `benchmarks/full_size.py` and the presets, with about half as much again
for memory, and two or three times as much for time, since nodes differ. Sizes are as measured.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.dqn.config import DqnConfig
from rollbook.agents.maml.config import MamlConfig
from rollbook.core.family import Spaces
from rollbook.core.manifest import size_of
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.plan import Plan
from rollbook.rendering.config import RenderConfig

_STEPS_AN_EPISODE = 80  # the mean over MT50
_MOST_STEPS_AN_EPISODE = 250  # well above the mean of the slowest task
_LONGEST_EPISODE = 500  # Meta-World's limit
_SCREEN = (250, 160)  # the largest of any game
_OUTSIDE_EPISODE_MB = 1000  # a guess: the plan does not open outside datasets
_OUTSIDE_BYTES_A_PIXEL = 0.3  # another: that they are mostly JPEG
_SHARE_OF_LOSSLESS = {"lossless": 1, "jpeg": 0.6, "on_demand": 0}
_LOADER_MB = 1000  # for two cameras at 256x256
_LARGEST_FAMILY = Spaces(39, 6)
_SECONDS_A_FAMILY_STEP = {"navigation": 1e-4, "bandit": 1e-4, "cheetah": 3e-4}


class Cost(NamedTuple):
    """Of one process on one core."""

    memory_mb: float
    seconds: float
    size: float = 0  # bytes


class _Rate(NamedTuple):
    """The costs of a stage that goes through a dataset."""

    memory_mb: int  # before frames
    seconds_a_step: float
    bytes_a_step: float = 0
    seconds_a_megapixel: float = 0
    bytes_a_pixel: float = 0


_RATES = {
    "collect": _Rate(400, 4e-3, 160),
    "render": _Rate(800, 1e-2, 160, 0.2, 0.7),
    "validate": _Rate(400, 4e-3, 0, 0.03),
    "replay": _Rate(200, 1e-3, 1900, 0.03, 1.2),  # its small files each take a whole block
    "export": _Rate(300, 1e-3, 600, 0.05, 0.4),
    "export_lerobot": _Rate(500, 1e-3, 400, 0.2, 0.05),
    "export_zarr": _Rate(300, 1e-3, 160, 0.05, 0.8),
    "export_hdf5": _Rate(300, 1e-3, 1000, 0.3, 2.5),
    "export_minari": _Rate(300, 1e-3, 1000, 0.2, 1.3),
    "export_for": _Rate(2000, 2e-2, 1000, 0.5, 4),  # a guess
    "export_registered": _Rate(1000, 1e-2, 600, 0.2, 1.05),  # a guess
    "derive": _Rate(500, 1e-2, 160, 0.1, 1.05),
    "data_page": _Rate(400, 2e-3, 200, 0.01),
}


class _Volume(NamedTuple):
    episodes: float
    pixels: float  # a step, over all cameras
    typical: float = _STEPS_AN_EPISODE  # steps an episode
    slow: float = _MOST_STEPS_AN_EPISODE
    held_mb: float = 0  # an episode's frames while they are read
    frames: str = "lossless"


def cost_of(job: Job, plan: Plan) -> Cost:
    """Estimate a job."""
    stage = job.stage.removesuffix("_part")
    if stage in _RATES:
        return _data_cost(job, _RATES[stage], plan)
    estimate = _AGENT_COSTS.get(stage)
    if estimate is None:
        return Cost(400, 60, 1e6)  # a page
    model = job
    while not model.stage.startswith("train"):
        model = plan.jobs[model.inputs[0].path]
    return estimate(job.params.get("config"), model)


def processes_of(job: Job, threads: int) -> int:
    """Count the processes that each take a `Cost`'s memory."""
    uses_threads = job.stage.startswith(("render", "export", "train_dqn", "train_command"))
    return 1 if threads == 1 or uses_threads else threads + 1


def _data_cost(job: Job, rate: _Rate, plan: Plan) -> Cost:
    config: Any = job.params.get("config")
    if job.stage.startswith(("collect", "render")):
        volumes = [_volume_of(job, plan)]
    else:
        volumes = [_volume_at(each, plan) for each in _datasets_of(job)]
    seconds = size = 0.0
    for each in volumes:
        pixels = each.pixels if getattr(config, "cameras", True) else 0
        a_step = rate.seconds_a_step + rate.seconds_a_megapixel * pixels / 1e6
        is_drawn_here = job.stage.startswith("render")
        if each.frames == "on_demand" and not is_drawn_here:
            a_step += _RATES["render"].seconds_a_megapixel * pixels / 1e6
        pixels *= _SHARE_OF_LOSSLESS[each.frames] if is_drawn_here else 1
        seconds += each.episodes * each.slow * a_step
        size += each.episodes * each.typical * (rate.bytes_a_step + rate.bytes_a_pixel * pixels)
    return Cost(rate.memory_mb + max(each.held_mb for each in volumes), seconds, size)


def _datasets_of(job: Job) -> tuple[Artifact, ...]:
    """Leave out the reports among a job's inputs."""
    names: Any = job.params.get("names", job.inputs)
    return job.inputs[: 1 if job.stage in ("data_page", "validate") else len(names)]


def _volume_at(data: Artifact, plan: Plan) -> _Volume:
    return _outside(data.path) if data.is_outside else _volume_of(plan.jobs[data.path], plan)


def _volume_of(maker: Job, plan: Plan) -> _Volume:
    if maker.stage == "derive":
        parts = [_volume_at(each, plan) for each in _datasets_of(maker)]
        largest = max(parts, key=lambda part: part.pixels)
        return largest._replace(episodes=sum(part.episodes for part in parts))
    config: Any = maker.params["config"]
    if maker.stage == "record":
        pixels, steps = math.prod(_SCREEN), config.max_steps
        # A game's flat colours take a fiftieth of the room.
        return _Volume(config.episodes, pixels, steps / 50, steps, 6 * steps * pixels / 1e6)
    if isinstance(config, RenderConfig):
        episodes = _volume_of(plan.jobs[maker.inputs[0].path], plan).episodes
        # In pixels of colour. Depth and segmentation take about twice as much again.
        frame = max(map(math.prod, map(config.size_of, config.cameras))) * (1 + 2 * config.is_3d)
        held = _LONGEST_EPISODE * (len(config.cameras) + 2) * frame * 3 / 1e6
        volume = _Volume(
            episodes,
            len(config.cameras) * frame,
            held_mb=held + _RATES["render"].memory_mb * (config.frames == "on_demand"),
            frames=config.frames,
        )
    else:
        volume = _Volume(config.episodes, 0)
    span: Any = maker.params.get("span")
    return volume._replace(episodes=span[1] - span[0]) if span else volume


def _outside(path: Path) -> _Volume:
    return _Volume(1, size_of(path) / _OUTSIDE_BYTES_A_PIXEL, 1, 3, _OUTSIDE_EPISODE_MB)


def _train_bc(config: BcConfig, model: Job) -> Cost:
    samples, size = config.steps * config.batch_size, config.width**2 * config.depth
    picking = config.select.checkpoints * config.select.episodes * len(model.inputs)
    if config.pixels:
        seconds = 0.015 * samples * math.prod(config.pixels.size) / 96**2
        return Cost(1500 + _LOADER_MB, seconds + 10 * picking, 1e7 + 20 * size)
    if config.points:
        return Cost(4000, 0.015 * samples + 10 * picking, 1e7 + 20 * size)
    size *= 3 if config.head == "flow" else 1
    return Cost(1200, 1e-9 * samples * max(size, 1e5) + picking, 20 * size)


def _evaluate_bc(config: Any, model: Job) -> Cost:
    seconds = 20 if getattr(model.params["config"], "sight", None) else 1
    slowness = 10 if config.backend == "mujoco" else 1
    return Cost(1200, seconds * slowness * config.episodes * len(model.inputs), 1e7)


def _train_dqn(config: DqnConfig, model: Job) -> Cost:
    pixels = math.prod(_SCREEN if config.env.resize == "none" else config.env.resize)
    frames_mb = min(config.capacity, config.steps) * pixels * (1 if config.env.gray_scale else 3)
    a_sample = (4e-3 if config.network == "nature" else 1.6e-3) * pixels / 84**2
    a_step = 3e-3 + a_sample * config.batch_size / config.train_every
    return Cost(800 + frames_mb / 1e6, config.steps * a_step, 2e7)


def _maml(config: MamlConfig, tasks: int, *, is_training: bool) -> Cost:
    horizon = config.env.horizon or _LONGEST_EPISODE
    steps = tasks * config.episodes * horizon * (config.inner_steps + 1)
    a_step = _SECONDS_A_FAMILY_STEP.get(config.env.family.partition("_")[0], 2e-3)
    at_once = config.meta_batch_size if is_training else 20
    memory = config.memory_mb(_LARGEST_FAMILY, horizon, at_once, keeps_graphs=is_training)
    return Cost(800 + memory, steps * a_step, 1e6)


def _meta_test(test: Any, model: Job) -> Cost:
    training: Any = model.params["config"]
    tasks = test.batches * test.meta_batch_size
    return _maml(test.applied_to(training), tasks, is_training=False)


_AGENT_COSTS: dict[str, Callable[[Any, Job], Cost]] = {
    "train": _train_bc,
    "evaluate": _evaluate_bc,
    # Nothing is known of a user's agent. The manual says how to ask for more.
    "train_registered": lambda *_: Cost(4000, 4 * 3600, 1e8),
    "train_command": lambda *_: Cost(8000, 12 * 3600, 1e9),
    "evaluate_offline": lambda *_: Cost(2000, 1800, 1e6),
    "rollouts": lambda config, _: Cost(2000, 20 * config.episodes, 1e5 * config.episodes),
    "evaluate_registered": lambda config, model: Cost(
        2000, 10 * config.episodes * len(model.inputs), 1e7
    ),
    "train_dqn": _train_dqn,
    "evaluate_dqn": lambda config, _: Cost(600, 60 * config.episodes, 1e7),
    "record": lambda config, _: Cost(700, 0.01 * config.episodes * config.max_steps, 1e7),
    "train_maml": lambda config, _: _maml(
        config, config.iterations * config.meta_batch_size, is_training=True
    ),
    "meta_test": _meta_test,
}
