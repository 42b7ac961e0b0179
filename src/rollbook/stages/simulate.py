"""The stage that simulates other people's demonstrations."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.core.needs import Cost, Rate
from rollbook.core.versions import planned_version
from rollbook.data.opening import open_dataset
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.sim.simulate.survey import tasks_to_simulate
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import Volume, cost_at
from rollbook.stages.job import Job
from rollbook.stages.stage import ZARR_LIBRARIES, Rule, Stage


class Simulate(Stage):
    """Makes a store of a dataset's episodes of one task, with a report on how they replay."""

    name, config, role = "simulate", SimulateConfig, "collection"
    function = "rollbook.sim.simulate.run:simulate"
    libraries = ZARR_LIBRARIES
    preloads = "simulation"
    rules = (Rule("simulate", "data/episodes/simulated/{dataset}.zarr", "{dataset}"),)
    takes_workers = keeps_work = True

    def jobs(self, source: Artifact, config: SimulateConfig, out: Path) -> dict[str, Job]:
        """Build the job of each task in `source`. All write to `out`, until the caller moves them.

        A job asks for the installed version of its simulator, unless its files need another.
        """
        dataset = open_dataset(source.described)
        found, jobs = tasks_to_simulate(dataset, config), {}
        for task, recording in found.items():
            pinned = {
                package: usual
                for package, (series, usual) in (recording.needs if recording else {}).items()
                if not f"{planned_version(package)}.".startswith(f"{series}.")
            }
            hints = {"planned": list(found), "count": len(dataset) / len(found)}
            job = Job(self, out, {"config": config, "task": task}, (source,), hints=hints)
            jobs[task] = replace(job, pinned=pinned).simulating([task])
        return jobs

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Simulate, without the hint that is only for the estimates."""
        del params["count"]
        return super().run(out, *inputs, **params)

    def volume(self, job: Job) -> Volume:
        """Count the task's share of the episodes. People take longer than scripted experts."""
        return Volume(job.hints["count"], typical_steps=200, slow_steps=600)

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the number of episodes."""
        return cost_at(Rate(600, 2e-2, 1500), [self.volume(job)])


SIMULATE = Simulate()
