"""The stages that keep a policy's own episodes as a store."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.core.needs import Cost
from rollbook.core.registry import TASKS
from rollbook.sim.evaluation.config import EvaluateConfig, RecordConfig
from rollbook.stages.costs import Volume
from rollbook.stages.evaluate import Model, Playing
from rollbook.stages.job import Job
from rollbook.stages.stage import ZARR_LIBRARIES, Rule, Stage

_RUN = "data/recordings/{agent}/seed-{seed}"
_PIXELS_OF_A_SCREEN = 250 * 160  # the largest of any game
_KEYS_OF_PLAYING = ("execute", "render", "backend", "look", "device")


class Record(Playing):
    """Records a checkpoint on one task, with the expert's action for each step if it has one."""

    name, version, config, role = "record", 3, RecordConfig, "rollout"
    function = "rollbook.agents.scoring:record_rollouts"
    libraries = ZARR_LIBRARIES
    rules = (
        Rule("rollouts", f"{_RUN}/tasks/{{task}}/{{piece}}", "{agent}-{seed}/{task}-{piece}"),
        Rule("record", f"{_RUN}/episodes.zarr", "{agent}-{seed}"),
        Rule("from_recording", f"{_RUN}/{{part}}", "{agent}-{seed}/{part}", is_local=True),
    )
    takes_workers = True

    def job(
        self,
        model: Model,
        task: str,
        config: RecordConfig,
        played_as: EvaluateConfig,
        out: Path,
        *,
        rescues: bool = False,
    ) -> Job:
        """Build the job. With `rescues`, the expert takes over where the policy fails."""
        playing = EvaluateConfig(**{key: getattr(played_as, key) for key in _KEYS_OF_PLAYING})
        params = {"config": config.for_task(TASKS.get(task)), "task": task, "played_as": playing}
        job = model.job(self, out, params | ({"rescues": True} if rescues else {}))
        return job.simulating([task])

    def volume(self, job: Job) -> Volume:
        """Count the episodes, and a game's screens, whose flat colours compress 50 to 1."""
        config = job.params["config"]
        if TASKS.get(job.params["task"]).make_unreduced is None:
            return Volume(config.episodes)
        steps = config.max_steps
        held_mb = 6 * steps * _PIXELS_OF_A_SCREEN / 1e6
        return Volume(config.episodes, _PIXELS_OF_A_SCREEN, steps / 50, steps, held_mb)

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the number of episodes."""
        episodes = job.params["config"].episodes
        seconds = max(20, 0.01 * self.volume(job).slow_steps)
        return Cost(2000, seconds * episodes, 1e5 * episodes)


class RecordPolicy(Stage):
    """Saves the episodes of a policy without a checkpoint, which has been played already."""

    name, version, config, role = "rollouts_of_policy", 3, RecordConfig, "original"
    function = "rollbook.sim.record:write_rollouts"
    libraries = ZARR_LIBRARIES
    is_precious, reads_lineage = True, "all"

    def job(self, params: Mapping[str, Any], out: Path, results: Any) -> Job:
        """Build the job for the episodes in `results`."""
        return Job(self, out, params, hints={"results": results}).simulating([params["task"]])


RECORD, RECORD_POLICY = Record(), RecordPolicy()
