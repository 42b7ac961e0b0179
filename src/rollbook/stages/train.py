"""The stage that trains an agent of any kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.agents.contract import Agent
from rollbook.artifacts.manifest import manifest_path, read_manifest
from rollbook.artifacts.staging import link_tree
from rollbook.core.needs import Cost
from rollbook.core.registry import AGENTS
from rollbook.data.mix import DataMix
from rollbook.stages.artifact import Artifact
from rollbook.stages.job import Job
from rollbook.stages.render import has_opengl_upstream
from rollbook.stages.stage import Rule, Stage


class Train(Stage):
    """Trains an agent of any kind. The agent's own class gives the config and the costs."""

    name, version, function = "train", 3, "rollbook.agents.training:train"
    rules = (Rule("train", "data/models/{agent}/seed-{seed}", "{agent}-{seed}"),)
    takes_workers = resumes = is_precious = True
    reads_lineage = "views"
    preloads = "learning"

    def job(
        self,
        config: Any,
        seed: int,
        out: Path,
        datasets: Sequence[Artifact] = (),
        mix: DataMix | None = None,
        gates: Sequence[Artifact] = (),
        serving: Any = None,
    ) -> Job:
        """Build a training's job.

        Args:
            config: The agent's parameters, with its `kind`.
            seed: The seed of the training.
            out: The checkpoint's folder.
            datasets: What it learns from, after any export of them that it is handed.
            mix: Which of their episodes it learns from.
            gates: The datasets' validation reports.
            serving: How its server is reached, if it has one.

        """
        agent: Agent = AGENTS.get(config.kind)
        mix = mix or DataMix()
        if agent.ignores_order:  # then the order is kept out of the key too
            order = sorted(range(len(datasets)), key=lambda index: datasets[index].key)
            datasets, mix = [datasets[index] for index in order], mix.reordered(order)
        params = {"config": config, "seed": seed, **mix.as_params}
        if serving and (agent.is_elsewhere or _selects(config)):
            params["serving"] = serving
        depends_on = agent.dependencies(config.model_dump(), in_training=True)
        return Job(
            self,
            out,
            params,
            tuple(datasets),
            tuple(gates),
            version=agent.version,
            libraries=agent.libraries,
            simulators=depends_on.simulators,
            plugins=(*depends_on.plugins, *AGENTS.plugins_of([agent.kind])),
            folders=depends_on.folders,
            runs_commands=agent.runs_commands,
        )

    def cost(self, job: Job) -> Cost:
        """Let the agent estimate its own training."""
        return agent_in(job).training_cost(job.params["config"], len(job.inputs))

    def gains_from_workers(self, job: Job) -> bool:
        """Tell whether the agent can train on several cores."""
        return agent_in(job).trains_in is not None

    def workers_are_processes(self, job: Job) -> bool:
        """Tell whether the agent trains in processes, and not on threads."""
        return agent_in(job).trains_in == "processes"

    def needs_gpu(self, job: Job) -> bool:
        """Ask for a GPU with `device: cuda`, or if checkpoints are tried on frames from OpenGL."""
        config = job.params["config"]
        is_on_cuda = getattr(config, "device", None) == "cuda"
        return is_on_cuda or (_selects(config) and has_opengl_upstream(job))


class LastRound(Stage):
    """Puts the model of DAgger's last round where an agent's model is looked for."""

    name = "last_round"

    def job(self, model: Artifact, seed: int, out: Path) -> Job:
        """Build the job that takes over `model`."""
        return Job(self, out, {"seed": seed}, (model,))

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Link the model's files."""
        link_tree(inputs[0], out)
        manifest = read_manifest(inputs[0])
        manifest_path(out, manifest.key).unlink()
        return manifest.summary


TRAIN, LAST_ROUND = Train(), LastRound()


def training_behind(job: Job) -> Job:
    """Give the project's job that trains the model which `job` makes or plays."""
    return next(each for each in (job, *job.ancestors()) if each.stage is TRAIN)


def agent_in(job: Job) -> Agent:
    """Give the agent that a project's job trains or plays."""
    agent: Agent = AGENTS.get(training_behind(job).params["config"].kind)
    return agent


def _selects(config: Any) -> bool:
    return hasattr(config, "select") and config.select.checkpoints > 1
