"""The entries under `agents:`: how each kind is trained, and what is done with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.cards import RegisteredConfig
from rollbook.agents.command import template
from rollbook.agents.command.config import CommandConfig, Serving
from rollbook.agents.dqn.config import DqnConfig, RecordConfig
from rollbook.agents.maml.config import MamlConfig, MetaTestConfig
from rollbook.core.catalogue import Tasks
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.needs import Needs
from rollbook.core.registry import AGENTS
from rollbook.core.settings import Seed, Settings, as_list
from rollbook.core.task import MAX_STEPS
from rollbook.data.export.config import check_format
from rollbook.data.portion import Portion
from rollbook.pipeline.dataset_params import Names
from rollbook.sim.evaluation.config import EvaluateConfig

_Count = Annotated[int, Field(ge=1, strict=True)]
_Weight = Annotated[float, Field(ge=0)]
Test = TypeVar("Test", EvaluateConfig, MetaTestConfig)


class _Runs(Settings, Generic[Test]):
    """An agent is trained and scored once for each seed."""

    seeds: Annotated[tuple[Seed, ...], BeforeValidator(as_list)] = (0,)
    evaluate: Test = Field(default={}, validate_default=True)
    more_evaluations: dict[str, Test] = Field(default_factory=dict)
    note: str = Field(default="", max_length=200)  # shown beside its scores
    resources: Needs = Needs()

    @property
    def evaluations(self) -> dict[str, Test]:
        """Each by its name. The main one has none, and the others take what they leave from it."""
        return {"": self.evaluate} | {
            name: self.evaluate.model_copy(
                update={k: getattr(config, k) for k in config.model_fields_set}
            )
            for name, config in sorted(self.more_evaluations.items())
        }

    @field_validator("seeds")
    @classmethod
    def _check_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if not 0 < len(set(seeds)) == len(seeds):
            raise UsageError(f"expected one or more different seeds, found {shorten(list(seeds))}")
        return tuple(sorted(seeds))


class DataParams(Settings):
    """What an agent learns from. `episodes` and `weights` may go by the datasets' names."""

    # Tasks, sources, derived datasets and recording agents. None: its tasks.
    inputs: Names | None = Field(default=None, alias="from")
    episodes: _Count | dict[str, _Count] | None = None  # the first so many of each
    cameras: Annotated[tuple[str, ...], BeforeValidator(as_list)] | None = None
    weights: tuple[_Weight, ...] | dict[str, _Weight] | None = None

    def portion(self, names: Sequence[str]) -> Portion:
        """Spell them out for the datasets of these names. A look or an agent stands for several."""
        owners = [name if name in (self.inputs or ()) else name.partition("/")[0] for name in names]
        listed, counts, weights = list(dict.fromkeys(owners)), self.episodes, self.weights
        if isinstance(weights, tuple):
            if len(weights) != len(listed) or self.inputs is None:
                raise UsageError(
                    f"data.weights: give one for each name under `from`, or name them: {listed}"
                )
            weights = dict(zip(listed, weights, strict=True))
        for key, given in {"episodes": counts, "weights": weights}.items():
            for name in set(given if isinstance(given, dict) else ()) - set(listed):
                raise UsageError(f"data.{key}: {unknown_name('dataset', name, listed)}")
        shares = (
            tuple(weights.get(each, 1.0) / owners.count(each) for each in owners) if weights else ()
        )
        if shares and not any(shares):
            raise UsageError("data.weights: at least one must be above 0")
        episodes = tuple(
            counts.get(each) if isinstance(counts, dict) else counts for each in owners
        )
        return Portion(episodes=episodes if counts else (), weights=shares, cameras=self.cameras)


class ExportedData(DataParams):
    """What a command learns from."""

    format: Annotated[str, AfterValidator(check_format)] = "lerobot"


class DaggerParams(Settings):
    """Rounds in which the expert labels the agent's own episodes, and it is trained anew."""

    rounds: int = Field(default=1, ge=0, le=100)
    episodes: int = Field(default=10, ge=1, le=100_000)  # for each task and round
    max_steps: int = Field(default=MAX_STEPS, ge=1, le=MAX_STEPS)  # after which the expert plays


class RolloutParams(Settings):
    """Which of an agent's own episodes to keep as a dataset."""

    episodes: int = Field(default=0, ge=0, le=100_000)  # for each task
    seed: Seed = 0


class FromData(_Runs[EvaluateConfig]):
    """An agent that learns from datasets. With no task, its score is its error on some of them."""

    tasks: Tasks | None = None  # where it is scored; None: the tasks of its data
    data: DataParams = DataParams()
    dagger: DaggerParams | None = None
    record: RolloutParams = RolloutParams()


class RegisteredParams(RegisteredConfig, FromData):
    """An agent of a user's own `kind`."""

    inputs: Literal["state", "pixels"] = "pixels"  # state: its datasets come without frames

    @property
    def training(self) -> RegisteredConfig:
        """The part that decides what it learns."""
        return self.part(RegisteredConfig)


class CommandParams(CommandConfig, Serving, FromData):
    """An agent in a repository of its own."""

    inputs: Literal["state", "pixels"] = "pixels"
    data: ExportedData = ExportedData()
    conda: str | None = None  # a file, a folder or a name
    code: Annotated[tuple[Path, ...], BeforeValidator(as_list)] = ()  # counts for the key

    @property
    def training(self) -> CommandConfig:
        """The part that decides what it learns. An option that only `serve` names does not."""
        unused = template.options_in(self.serve, self.options) - template.options_in(
            self.train, self.options
        )
        options = {key: value for key, value in self.options.items() if key not in unused}
        return self.part(CommandConfig).model_copy(update={"options": options})

    @model_validator(mode="after")
    def _check_commands(self) -> Self:
        for key, names in template.PLACEHOLDERS.items():
            try:
                template.check(getattr(self, key), names, self.options)
            except UsageError as error:
                raise UsageError(f"{key}: {error}") from None
        if self.data.weights and "{weights}" not in self.train:
            raise UsageError("data.weights would be ignored, since `train` does not name {weights}")
        return self


class BcParams(BcConfig, FromData):
    """Behaviour cloning on some of the project's tasks."""

    @property
    def training(self) -> BcConfig:
        """The part that decides the weights."""
        return self.part(BcConfig)


class DqnParams(DqnConfig, _Runs[EvaluateConfig]):
    """DQN on a game, some of whose play is kept as a dataset."""

    record: RecordConfig = RecordConfig()

    @property
    def training(self) -> DqnConfig:
        """The part that decides the weights."""
        return self.part(DqnConfig)


class MamlParams(MamlConfig, _Runs[MetaTestConfig]):
    """MAML on a family of tasks, tested by adapting to new ones."""

    @property
    def training(self) -> MamlConfig:
        """The part that decides the weights."""
        return self.part(MamlConfig)


AgentParams = BcParams | DqnParams | MamlParams | RegisteredParams | CommandParams
Learner = BcParams | RegisteredParams | CommandParams
_KINDS: dict[str, type[AgentParams]] = {
    "bc": BcParams,
    "dqn": DqnParams,
    "maml": MamlParams,
    "command": CommandParams,
}
# A project's own families of tasks. Code, and so never named by a file of parameters.
FAMILIES_FILE = Path("workflow/families.py")


def parse_agent(entry: Mapping[str, Any], where: str) -> AgentParams:
    """Check an entry by its `kind`."""
    kind = str(entry.get("kind") or "bc")
    if AGENTS.find(kind) is None:
        raise UsageError(f"{where}: {unknown_name('kind', kind, AGENTS.all())}")
    agent = _KINDS.get(kind, RegisteredParams).parse(entry, where)
    try:
        if isinstance(agent, MamlParams):
            if not FAMILIES_FILE.exists():
                agent.env.check_is_built_in()
            return agent
        if isinstance(agent, FromData) and agent.inputs == "state" and agent.data.cameras:
            raise UsageError("data.cameras needs `inputs: pixels`")
        if isinstance(agent, FromData) and agent.dagger and agent.data.weights:
            raise UsageError("data.weights cannot go with `dagger`, whose rounds add datasets")
        for config in agent.evaluations.values():
            config.check_suits("game" if isinstance(agent, DqnParams) else agent.inputs)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
    return agent
