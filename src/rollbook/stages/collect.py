"""The stage that gathers an expert's episodes."""

from pathlib import Path
from typing import Any

from rollbook.core.errors import UsageError
from rollbook.core.needs import Cost, Rate
from rollbook.core.registry import TASKS
from rollbook.sim.collect_config import CollectConfig
from rollbook.sim.instructions import instructions_of
from rollbook.stages.costs import Volume, cost_at
from rollbook.stages.job import Job
from rollbook.stages.stage import ZARR_LIBRARIES, Rule, Stage


class Collect(Stage):
    """Gathers an expert's episodes. With the parameter `span`, a job plays only those attempts."""

    name, version, config, role = "collect", 3, CollectConfig, "collection"
    libraries = ZARR_LIBRARIES
    preloads = "simulation"
    rules = (
        Rule("collect", "data/episodes/{task}.zarr", "{task}"),
        Rule("part", "data/.parts/{stage}/{whole}/{start}", "{stage}/{whole}-{start}"),
    )
    takes_workers = resumes = is_incremental = True

    def job(self, task: str, config: CollectConfig, out: Path) -> Job:
        """Build a task's job. Its key holds the instructions, and not their file's path."""
        if not TASKS.get(task).has_expert:
            raise UsageError(f"{task} has no expert, so it can only be evaluated on")
        texts = instructions_of(task, config.instructions.file)
        kept = len(texts) - config.instructions.hold_out
        if kept < 1:
            raise UsageError(
                f"instructions.hold_out leaves {task} none of its {len(texts)} instructions"
            )
        params = {"task": task, "config": config, "instructions": texts[:kept]}
        return Job(self, out, params).simulating([task])

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Collect a store, or a part of one."""
        from rollbook.sim.collect import collect, collect_part

        return (collect_part if "span" in params else collect)(out, **params)

    def volume(self, job: Job) -> Volume:
        """Count the episodes that the job gathers."""
        first, end = job.params.get("span", (0, job.params["config"].episodes))
        return Volume(end - first)

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the number of episodes."""
        return cost_at(Rate(400, 4e-3, 160), [self.volume(job)])

    def group(self, job: Job) -> str | None:
        """A task's episodes are collected and validated in one submission."""
        return None if "span" in job.params else "episodes"


COLLECT = Collect()
