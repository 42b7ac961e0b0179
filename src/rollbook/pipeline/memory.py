"""How much memory a job is expected to take."""

import math

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.dqn.config import DqnConfig, RecordConfig
from rollbook.envs.metaworld.catalogue import MAX_STEPS
from rollbook.pipeline.job import Job
from rollbook.pipeline.plan import Plan
from rollbook.rendering.config import RenderConfig

# Peak resident memory of one process with headroom, before frames.
_BASE_MB = {
    "collect": 600,
    "render": 1200,
    "validate": 600,
    "export": 300,
    "export_lerobot": 600,
    "export_zarr": 400,
    "replay": 300,
    "train": 1500,
    "evaluate": 1500,
    "train_dqn": 800,
    "evaluate_dqn": 600,
    "record": 700,
    "train_maml": 900,
    "meta_test": 600,
    "meta_page": 400,
    "data_page": 400,
    "agent_page": 400,
    "report": 300,
}
_OUTSIDE_EPISODE_MB = 1000  # a guess: the plan does not open outside datasets
_LOADER_MB = 1000  # for two cameras at 256x256
_SCREEN = (250, 160)  # the largest of any game


def peak_mb(job: Job, plan: Plan, threads: int) -> int:
    """Estimate the peak over all of a job's processes."""
    processes = 1 if threads == 1 or job.stage in ("render", "train_dqn") else threads + 1
    return processes * (_BASE_MB[job.stage] + _frames_mb(job, plan))


def _frames_mb(job: Job, plan: Plan) -> int:
    reads_frames = job.stage.startswith(("validate", "export", "replay", "data_page"))
    if reads_frames and job.inputs[0].is_outside:
        return _OUTSIDE_EPISODE_MB
    maker = plan.jobs[job.inputs[0].path] if reads_frames else job
    config = maker.params.get("config")
    if isinstance(config, BcConfig) and config.pixels:
        return _LOADER_MB
    if isinstance(config, DqnConfig):
        pixels = math.prod(_SCREEN if config.env.resize == "none" else config.env.resize)
        frame = pixels if config.env.gray_scale else 3 * pixels
        return min(config.capacity, config.steps) * frame // 10**6
    if isinstance(config, RecordConfig) and job is not maker:
        return 2 * config.max_steps * 3 * math.prod(_SCREEN) // 10**6
    if not isinstance(config, RenderConfig):
        return 0
    # Render holds a few frames; the others hold the longest episode, and a copy while reading.
    frames = 10 if job is maker else MAX_STEPS
    return frames * (len(config.cameras) + 2) * config.size[0] * config.size[1] * 3 // 10**6
