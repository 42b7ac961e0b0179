"""The entries under `agents:`: how each kind is trained, and what is done with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BeforeValidator, Field, field_validator

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.cards import RegisteredConfig
from rollbook.agents.dqn.config import DqnConfig, RecordConfig
from rollbook.agents.maml.config import MamlConfig, MetaTestConfig
from rollbook.core.catalogue import Tasks
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.registry import AGENTS
from rollbook.core.settings import Seed, Settings, as_list
from rollbook.pipeline.dataset_params import Names
from rollbook.sim.evaluation.config import EvaluateConfig

Test = TypeVar("Test", EvaluateConfig, MetaTestConfig)


class _Runs(Settings, Generic[Test]):
    """An agent is trained and scored once for each seed."""

    seeds: Annotated[tuple[Seed, ...], BeforeValidator(as_list)] = (0,)
    evaluate: Test = Field(default={}, validate_default=True)
    more_evaluations: dict[str, Test] = Field(default_factory=dict)
    note: str = Field(default="", max_length=200)  # shown beside its scores

    @property
    def evaluations(self) -> dict[str, Test]:
        """Each by its name. The main one has none, and the others take what they leave from it."""
        return {"": self.evaluate} | {
            name: self.evaluate.model_copy(update=config.model_dump(exclude_unset=True))
            for name, config in sorted(self.more_evaluations.items())
        }

    @field_validator("seeds")
    @classmethod
    def _check_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if not 0 < len(set(seeds)) == len(seeds):
            raise UsageError(f"expected one or more different seeds, found {shorten(list(seeds))}")
        return tuple(sorted(seeds))


class DataParams(Settings):
    """What an agent learns from."""

    inputs: Names = Field(alias="from")  # tasks, sources and derived datasets


class FromData(_Runs[EvaluateConfig]):
    """An agent that learns from datasets, and is scored on tasks."""

    tasks: Tasks | None = None  # where it is scored; None: the tasks of its data
    data: DataParams | None = None  # None: the episodes of its tasks


class RegisteredParams(RegisteredConfig, FromData):
    """An agent of a user's own `kind`."""

    inputs: Literal["state", "pixels"] = "pixels"  # state: its datasets come without frames

    @property
    def training(self) -> RegisteredConfig:
        """The part that decides what it learns."""
        return self.part(RegisteredConfig)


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


AgentParams = BcParams | DqnParams | MamlParams | RegisteredParams
_KINDS: dict[str, type[AgentParams]] = {"bc": BcParams, "dqn": DqnParams, "maml": MamlParams}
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
        for config in agent.evaluations.values():
            config.check_suits("game" if isinstance(agent, DqnParams) else agent.inputs)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
    return agent
