"""The stages that score a policy: in a simulator, or by its error on recorded episodes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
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
from rollbook.stages.stage import Libraries, Rule, Stage
from rollbook.stages.train import agent_in, take_over, training_behind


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

    def imports(self, job: Job) -> Libraries:
        """Let the agent say."""
        return agent_in(job).imports

    def gains_from_gpu(self, job: Job) -> bool:
        """Take a free one with `device: auto` too, and for a policy that finds its own device."""
        config = job.params.get("played_as") or job.params.get("config")
        is_auto = job.hints.get("device", getattr(config, "device", None)) == "auto"
        trained_with = training_behind(job).params["config"]
        return self.needs_gpu(job) or is_auto or agent_in(job).plays_on_any_device(trained_with)

    def needs_gpu(self, job: Job) -> bool:
        """Ask for a GPU with `device: cuda`, or if the policy's frames are drawn with OpenGL."""
        config = job.params.get("played_as") or job.params.get("config")
        if not isinstance(config, EvaluateConfig):
            return job.hints.get("device") == "cuda"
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
        of_best: Artifact | None = None,
    ) -> Job:
        """Build an evaluation's job.

        Args:
            model: What is scored.
            config: The parameters of the test.
            tasks: Where it is scored, each with its file of instructions, if not its own.
            trained_tasks: Those in which it is told the instructions of its training. Their files
                count only if it is tested on held-out instructions.
            out: The folder to write.
            of_best: The same test of the best checkpoint, which is taken over if that is the last.

        """
        instructions = {
            task: []
            if task in trained_tasks and not config.holds_out
            else instructions_of(task, file)
            for task, file in tasks.items()
        }
        params = {"config": config, "instructions": instructions}
        job = model.job(self, out, params, *filter(None, [of_best]))
        return job.simulating(list(tasks))

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Let the checkpoint's agent carry out the test."""
        checkpoint, *of_best = inputs
        agent = agent_of(checkpoint)
        if of_best and agent.weights_at(checkpoint, "last") == agent.weights_in(checkpoint):
            return take_over(of_best[0], out)
        return agent.evaluate(out, checkpoint, **params)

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
        gates: Sequence[Artifact] = (),
    ) -> Job:
        """Build the job. The `episodes` to score are `held_out`, `all`, or lists of indices."""
        params: dict[str, Any] = {
            "execute": config.execute,
            "names": list(names),
            "episodes": episodes,
        }
        params |= {} if config.checkpoint == "best" else {"step": config.checkpoint}
        job = model.job(self, out, params, *datasets)
        return replace(job, gates=tuple(gates), hints={"device": config.device})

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
