"""The stage that trains an agent of any kind."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.agents.contract import Agent
from rollbook.agents.finetuning import check_base_folder, is_checkpoint, split_base
from rollbook.agents.steps import selects
from rollbook.artifacts.manifest import Recipe, manifest_path, read_manifest
from rollbook.artifacts.staging import link_tree
from rollbook.core.errors import UsageError
from rollbook.core.needs import Cost
from rollbook.core.registry import AGENTS
from rollbook.data.mix import DataMix
from rollbook.stages.artifact import Artifact
from rollbook.stages.job import Job
from rollbook.stages.render import has_opengl_upstream
from rollbook.stages.stage import Libraries, Rule, Stage


class Base(NamedTuple):
    """The weights that a training starts from."""

    checkpoint: Artifact
    step: str = ""  # one of its `steps`, in place of its own weights

    @classmethod
    def at(cls, path: Path, config: Any) -> "Base":
        """Take a folder of the user's, and refuse one that does not fit an agent's `config`."""
        if not path.is_dir():
            raise UsageError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}")
        folder, step = split_base(path)
        if not is_checkpoint(folder):
            folder, step = path, ""
        check_base_folder(AGENTS.get(config.kind), config, folder)
        return cls(Artifact.folder(folder), step)


class Train(Stage):
    """Trains an agent of any kind. The agent's own class gives the config and the costs."""

    name, version, function = "train", 4, "rollbook.agents.training:train"
    rules = (Rule("train", "data/models/{agent}/seed-{seed}", "{agent}-{seed}"),)
    takes_workers = resumes = is_precious = True
    reads_lineage = "views"

    def job(
        self,
        config: Any,
        seed: int,
        out: Path,
        datasets: Sequence[Artifact] = (),
        mix: DataMix | None = None,
        gates: Sequence[Artifact] = (),
        serving: Any = None,
        base: Base | None = None,
        played_as: Mapping[str, Any] | None = None,
        tensorboard: Path | None = None,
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
            base: What it starts from.
            played_as: The keys of its evaluation that also hold for `select`.
            tensorboard: The folder for TensorBoard's runs.

        """
        agent: Agent = AGENTS.get(config.kind)
        mix = mix or DataMix()
        if agent.ignores_order:  # then the order is kept out of the key too
            order = sorted(range(len(datasets)), key=lambda index: datasets[index].key)
            datasets, mix = [datasets[index] for index in order], mix.reordered(order)
        params = {"config": config, "seed": seed, **mix.as_params}
        if serving and (agent.is_elsewhere or selects(config)):
            params["serving"] = serving
        if played_as and selects(config):
            params["played_as"] = dict(played_as)
        if base and not agent.takes_init(config):
            raise UsageError(
                "`init` would be ignored, since `train` does not name "
                + ("{init}" if agent.runs_commands else "the argument `init`")
            )
        if base:
            datasets, params["init"] = [*datasets, base.checkpoint], base.step
        depends_on = agent.dependencies(config.model_dump(), in_training=True)
        return Job(
            self,
            out,
            params,
            tuple(datasets),
            tuple(gates),
            hints={"tensorboard": tensorboard},
            version=agent.version,
            libraries=agent.libraries,
            simulators=depends_on.simulators,
            plugins=(*depends_on.plugins, *AGENTS.plugins_of([agent.kind])),
            folders=depends_on.folders,
            runs_commands=agent.runs_commands,
        )

    def datasets_of(self, job: Job) -> Sequence[Artifact]:
        """Leave out the base."""
        return job.inputs[:-1] if "init" in job.params else job.inputs

    def main_work(self, recipe: Recipe) -> object:
        """Give all but the choice of a checkpoint, if that has no part in the training."""
        config, agent = recipe.params["config"], AGENTS.find(recipe.params["config"]["kind"])
        if not (agent and agent.saves_steps_unasked):
            return None
        unchosen = dict.fromkeys(("serving", "played_as")) | {"config": config | {"select": None}}
        return recipe.source, recipe.simulators, recipe.params | unchosen

    def imports(self, job: Job) -> Libraries:
        """Let the agent say."""
        return agent_in(job).imports

    def cost(self, job: Job) -> Cost:
        """Let the agent estimate its own training."""
        return agent_in(job).training_cost(job.params["config"], len(self.datasets_of(job)))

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
        return is_on_cuda or (selects(config) and has_opengl_upstream(job))

    def gains_from_gpu(self, job: Job) -> bool:
        """Take a free one with `device: auto` too."""
        return self.needs_gpu(job) or getattr(job.params["config"], "device", None) == "auto"


class LastRound(Stage):
    """Puts the model of DAgger's last round where an agent's model is looked for."""

    name = "last_round"

    def job(self, model: Artifact, seed: int, out: Path) -> Job:
        """Build the job that takes over `model`."""
        return Job(self, out, {"seed": seed}, (model,))

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Link the model's files."""
        return take_over(inputs[0], out)


TRAIN, LAST_ROUND = Train(), LastRound()


def take_over(artifact: Path, out: Path) -> dict[str, Any]:
    """Fill `out` with the files of a finished artifact, and give its summary."""
    link_tree(artifact, out)
    manifest = read_manifest(artifact)
    manifest_path(out, manifest.key).unlink()
    return manifest.summary


def training_behind(job: Job) -> Job:
    """Give the project's job that trains the model which `job` makes or plays."""
    return next(each for each in (job, *job.ancestors()) if each.stage is TRAIN)


def agent_in(job: Job) -> Agent:
    """Give the agent that a project's job trains or plays."""
    agent: Agent = AGENTS.get(training_behind(job).params["config"].kind)
    return agent
