"""The stages that score a policy: in a simulator, or by its error on recorded episodes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.agents.cards import agent_of
from rollbook.agents.contract import Agent
from rollbook.core.needs import Cost
from rollbook.core.registry import AGENTS
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.instructions import instructions_of
from rollbook.stages.artifact import Artifact
from rollbook.stages.job import Job
from rollbook.stages.render import has_opengl_upstream
from rollbook.stages.stage import Rule, Stage
from rollbook.stages.train import agent_in, training_behind


class Model(NamedTuple):
    """A trained agent, as the jobs that play it need it."""

    agent: Agent
    checkpoint: Artifact
    config: Mapping[str, Any]  # that it was trained with, as in its card
    serving: Any = None  # how its server is reached, if it has one

    def job(self, stage: Stage, out: Path, params: Mapping[str, Any], *datasets: Artifact) -> Job:
        """Build a job that plays it."""
        depends_on = self.agent.dependencies(self.config, in_training=False)
        return Job(
            stage,
            out,
            {**params, **({"serving": self.serving} if self.serving else {})},
            (self.checkpoint, *datasets),
            libraries=self.agent.libraries,
            simulators=depends_on.simulators,
            plugins=(*depends_on.plugins, *AGENTS.plugins_of([self.agent.kind])),
            runs_commands=self.agent.runs_commands,
        )


class Playing(Stage):
    """A stage that runs a policy."""

    preloads = "learning"

    def needs_gpu(self, job: Job) -> bool:
        """Ask for a GPU with `device: cuda`, or if the policy's frames are drawn with OpenGL."""
        config = job.params.get("played_as") or job.params.get("config")
        if not isinstance(config, EvaluateConfig):
            return False
        backend = config.backend or (config.render and config.render.backend)
        uses_opengl = backend == "mujoco" if backend else has_opengl_upstream(job)
        return config.device == "cuda" or uses_opengl


class Evaluate(Playing):
    """Scores a checkpoint in closed loop, or by its agent's own test."""

    name, version, config = "evaluate", 3, EvaluateConfig
    rules = (Rule("evaluate", "data/evaluations/{agent}/seed-{run}", "{agent}-{run}"),)
    takes_workers = True

    def job(
        self,
        model: Model,
        config: Any,
        tasks: Mapping[str, Path | None],
        trained_tasks: Collection[str],
        out: Path,
    ) -> Job:
        """Build an evaluation's job.

        Args:
            model: What is scored.
            config: The parameters of the test.
            tasks: Where it is scored, each with its file of instructions, if not its own.
            trained_tasks: Those in which it is told the instructions of its training. Their files
                count only if it is tested on held-out instructions.
            out: The folder to write.

        """
        instructions = {
            task: []
            if task in trained_tasks and not config.holds_out
            else instructions_of(task, file)
            for task, file in tasks.items()
        }
        job = model.job(self, out, {"config": config, "instructions": instructions})
        return job.simulating(list(tasks))

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Let the checkpoint's agent carry out the test."""
        return agent_of(inputs[0]).evaluate(out, inputs[0], **params)

    def cost(self, job: Job) -> Cost:
        """Let the agent estimate its own test."""
        trained_with = training_behind(job).params["config"]
        return agent_in(job).evaluation_cost(trained_with, job.params["config"], len(job.tasks))


class EvaluateOffline(Playing):
    """Measures a checkpoint's action error on episodes that it did not learn from."""

    name, version, function = "evaluate_offline", 2, "rollbook.agents.scoring:evaluate_offline"

    def job(
        self,
        model: Model,
        config: EvaluateConfig,
        datasets: Sequence[Artifact],
        names: Sequence[str],
        out: Path,
        episodes: str | Sequence[Sequence[int]] = "held_out",
    ) -> Job:
        """Build the job. The `episodes` to score are `held_out`, `all`, or lists of indices."""
        params = {"execute": config.execute, "names": list(names), "episodes": episodes}
        return model.job(self, out, params, *datasets)

    def cost(self, job: Job) -> Cost:
        """Allow half an hour, since the policy's speed is not known."""
        return Cost(2000, 1800, 1e6)


class EvaluatePolicy(Stage):
    """Saves the episodes of a policy without a checkpoint, which has been played already."""

    name, version, config = "evaluate_policy", 3, EvaluateConfig
    function = "rollbook.sim.evaluation.records:save_played"
    takes_workers, reads_lineage = True, "all"

    def job(
        self,
        params: Mapping[str, Any],
        trained_on: Sequence[Artifact],
        out: Path,
        **played: Any,
    ) -> Job:
        """Build the job. `played` holds the episodes, and the instructions seen in training."""
        job = Job(self, out, params, tuple(trained_on), hints=played)
        return job.simulating(list(params["instructions"]))


EVALUATE, EVALUATE_OFFLINE, EVALUATE_POLICY = Evaluate(), EvaluateOffline(), EvaluatePolicy()
