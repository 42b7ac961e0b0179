"""The contract that every kind of agent meets, built in or not."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rollbook.agents.cards import DataCard, read_card, read_description
from rollbook.agents.entries import AgentEntry, LearnerEntry
from rollbook.agents.logs.log import Log
from rollbook.agents.steps import SELECTION_FILE, saved_steps
from rollbook.artifacts.staging import link_tree
from rollbook.core.documents import read_yaml
from rollbook.core.errors import UsageError
from rollbook.core.feature import Features
from rollbook.core.needs import Cost, Needs
from rollbook.core.policy import Policy
from rollbook.core.registry import AGENTS
from rollbook.core.settings import Settings, merged
from rollbook.core.tables import read_csv
from rollbook.data.fields import DataPath
from rollbook.data.mix import DataMix
from rollbook.sim.evaluation.config import EvaluateConfig


@dataclass(frozen=True)
class Training:
    """What an agent is given to train."""

    out: Path  # the folder to save in. Each `out/steps/<n>/` is a checkpoint to choose from
    config: Any  # of the agent's `config` class
    seed: int
    inputs: Sequence[DataPath]  # its datasets, after any export that its entry asks for
    mix: DataMix  # which of their episodes it may learn from
    base: Path | None  # the checkpoint or folder that its entry names as `init`
    init: Path | None  # the folder of that one's weights, as `load` is given it
    log: Log  # `log(step, loss=...)` shows figures as they come, and keeps them as its curve
    resumed: bool  # whether `out` or `scratch` holds what an interrupted try of this very job left
    scratch: Path  # a folder that outlives such a try too, and is no part of the result
    serving: Any  # how its server is reached, if it has one
    played_as: Mapping[str, Any]  # the keys of `evaluate` by which its checkpoints are tried
    workers: int


class Dependencies(NamedTuple):
    """What decides a job's result beside its parameters and inputs."""

    simulators: tuple[str, ...] = ()  # packages
    plugins: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()  # such as pretrained weights


class Agent:
    """A kind of agent. A subclass has at least `config`, `entry`, `train` and `load`.

    Its module is imported whenever parameters are read, so the methods import what is heavy.
    """

    kind: str  # set when it is registered
    config: type[Settings]  # the parameters that decide what it learns
    entry: type[AgentEntry[Any]]  # those, and all other keys of its entry under `agents:`
    argument: str | None = None  # the key of `config` that `rollbook train` takes as an argument
    version = 1  # raised whenever the same data and parameters give other weights
    libraries: tuple[str, ...] = ()  # whose versions a manifest records
    needs = Needs()
    page = "rollbook.reports.agent_page:write_agent_page"
    compared_as: str | None = "imitation"  # agents that share this are set side by side
    is_baseline = False  # of such comparisons, unless the parameters name another
    ignores_order = False  # its weights do not depend on the order of its datasets
    runs_commands = False
    is_elsewhere = False  # it is trained already, and asked about itself through `serving`
    saves_steps_unasked = False  # `select` changes nothing in its training, which is then kept
    imports: Literal["learning", "playing"] = "playing"  # `learning` has torch imported for it
    trains_in: str | None = None  # `processes` or `threads`, if it can use several cores

    @property
    def learns_from_data(self) -> bool:
        """Whether it is given datasets, and does not gather its own experience."""
        return issubclass(self.entry, LearnerEntry)

    def train(self, training: Training) -> dict[str, Any]:
        """Fill `training.out` with its weights and its card, and give a summary."""
        raise NotImplementedError

    def load(self, folder: Path, device: str) -> Policy:
        """Make a policy of what `train` saved in `folder`."""
        raise NotImplementedError

    def is_told_of_resuming(self, config: Any) -> bool:
        """Tell whether its training learns that `out` holds the files of an interrupted try."""
        return True

    def total_steps(self, config: Any) -> int | None:
        """Give the step at which its log will end, if the parameters tell."""
        return None

    def takes_init(self, config: Any) -> bool:
        """Tell whether its training starts from `Training.init`. If not, `init:` is refused."""
        return False

    def weight_shapes(self, config: Any) -> dict[str, Any] | None:
        """Give the parameters that a base must share with it. None: any folder may be a base."""
        return None

    def data_shapes(self, config: Any, features: Features) -> dict[str, Any]:
        """Give the sizes in a dataset that the data of its base must share."""
        return {}

    def data_shapes_in(self, checkpoint: Path) -> list[dict[str, Any]]:
        """Give the `data_shapes` of each kind of data that a checkpoint was trained on."""
        return []

    def config_in(self, checkpoint: Path) -> Any:
        """Read the parameters that a checkpoint was trained with."""
        return self.config.parse(read_description(checkpoint).get("config"), str(checkpoint))

    def try_step(self, training: Training, folder: Path) -> dict[str, Any]:
        """Score one of `out/steps` for `select`, on initial states that no test has."""
        from rollbook.agents.scoring import try_step

        return try_step(self, training, folder, "cpu")

    def finish(self, training: Training, step: int | None) -> dict[str, Any]:
        """Make the chosen `step` the checkpoint's own, and give more of the summary."""
        if step is None:
            return {}
        link_tree(saved_steps(training.out)[step], training.out)
        return {"step": step}

    @contextmanager
    def playing(self, folder: Path, serving: Any, device: str) -> Iterator[Callable[[], Policy]]:
        """Yield a function that makes the policy, in this process or in a worker.

        Args:
            folder: The checkpoint, or one of its `steps`.
            serving: How its server is reached, if it has one.
            device: Where the policy computes.

        """
        yield partial(_load, self.kind, folder, device)

    def serving_from(self, serve: str | None, server: dict[str, Any]) -> Settings | None:
        """Make its `serving` of the command `--serve` and the options of a server, if any."""
        if serve or server:
            raise UsageError(
                "only an agent of kind `command` is started by `serve` and played as a server"
            )
        return None

    def server_of(self, checkpoint: Path, serving: Any) -> object:
        """Describe as JSON a server that runs elsewhere. Its interrupted tests can then go on."""
        return None

    def weights_in(self, checkpoint: Path) -> Path:
        """Give the folder to `load`."""
        return checkpoint

    def weights_at(self, checkpoint: Path, which: str | int) -> Path:
        """Give the folder to `load` for `best`, which `select` chose, for `last`, or for a step."""
        if which == "last" and (checkpoint / SELECTION_FILE).exists():
            last = read_csv(checkpoint / SELECTION_FILE)[-1]
            which = "best" if last["chosen"] else int(last["step"])
        if isinstance(which, str):
            return self.weights_in(checkpoint)
        if which not in (saved := saved_steps(checkpoint)):
            raise UsageError(f"{checkpoint} has no step {which}; it has {list(saved) or 'none'}")
        return saved[which]

    def card(self, checkpoint: Path) -> DataCard:
        """Tell which tasks a checkpoint knows, and what its training has shown it."""
        return read_card(checkpoint, DataCard)

    def tasks(self, config: Mapping[str, Any]) -> tuple[str, ...]:
        """Name the tasks that it trains in, if it gathers its own experience."""
        return ()

    def test_config(self, config: EvaluateConfig) -> Settings:
        """Turn the options of `rollbook evaluate` into the parameters of its own test."""
        return config

    def evaluate(self, out: Path, checkpoint: Path, **params: Any) -> dict[str, Any]:
        """Write an evaluation's files to `out`, and give its scores."""
        from rollbook.agents.scoring import evaluate_in_closed_loop

        return evaluate_in_closed_loop(out, checkpoint, **params)

    def plays_on_any_device(self, config: Any) -> bool:
        """Tell whether its policy may take a GPU, whatever `evaluate.device` says."""
        return False

    def dependencies(self, config: Mapping[str, Any], *, in_training: bool) -> Dependencies:
        """List what its training, or else its play, depends on. `config` is as in its card."""
        return Dependencies()

    def training_cost(self, config: Any, datasets: int) -> Cost:
        """Estimate its training. Nothing is known of a user's agent, so this is generous."""
        return Cost(4000, 4 * 3600, 1e8)

    def evaluation_cost(self, config: Any, test: Any, tasks: int) -> Cost:
        """Estimate the `test` of an agent that was trained with `config`."""
        return Cost(2000, 10 * test.episodes * tasks, 1e7)

    def config_from(self, file: Path | None, flags: dict[str, Any]) -> Settings:
        """Read the parameters of `rollbook train`: a file of keys, and the flags over them."""
        values = merged(read_yaml(file) or {} if file else {}, flags)
        return self.config.from_flags(merged(values, {"kind": self.kind}))

    def describe(self, summary: Mapping[str, Any]) -> str:
        """Put the summary of its training into words."""
        return f"trained on {summary['episodes']} episodes"


def _load(kind: str, folder: Path, device: str) -> Policy:
    """Look the agent up by name, since a worker could not unpickle a plugin's functions."""
    policy: Policy = AGENTS.get(kind).load(folder, device)
    return policy
