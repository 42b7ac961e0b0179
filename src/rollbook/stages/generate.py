"""The stage that makes many episodes of a few demonstrations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.core.needs import Cost, Rate
from rollbook.sim.generate.config import GenerateConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import Volume, cost_at
from rollbook.stages.job import Job
from rollbook.stages.stage import ZARR_LIBRARIES, Rule, Stage


class Generate(Stage):
    """Plays demonstrations' segments in new starts of one task, and keeps the successes."""

    name, config, role = "generate", GenerateConfig, "collection"
    function = "rollbook.sim.generate.run:generate"
    libraries = ZARR_LIBRARIES
    preloads = "simulation"
    rules = (Rule("generate", "data/episodes/generated/{dataset}.zarr", "{dataset}"),)
    takes_workers = resumes = is_incremental = True

    def job(
        self,
        datasets: Mapping[str, Artifact],
        task: str,
        config: GenerateConfig,
        out: Path,
        gates: Sequence[Artifact] = (),
    ) -> Job:
        """Build the job for the demonstrations of `task` in some datasets, by their names."""
        config = config.model_copy(update={"task": None})
        params = {"task": task, "config": config, "names": list(datasets)}
        shown_in = {each for dataset in datasets.values() for each in dataset.tasks}
        played = [task] if task in shown_in else [task, *sorted(shown_in)]
        job = Job(self, out, params, tuple(datasets.values()), tuple(gates)).simulating(played)
        return replace(job, tasks=(task,))

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Generate. The job is never split, and so has no parts."""
        del params["parts"]
        return super().run(out, *inputs, **params)

    def volume(self, job: Job) -> Volume:
        """Count the episodes that the job makes."""
        return Volume(job.params["config"].episodes, typical_steps=120, slow_steps=400)

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the number of episodes, for a yield of a third."""
        return cost_at(Rate(600, 2e-2, 1000), [self.volume(job)])


GENERATE = Generate()
