"""The keys that entries under `agents:` share, whatever their kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, field_validator, model_validator

from rollbook.agents.steps import selects
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.needs import Needs
from rollbook.core.registry import TASKS
from rollbook.core.settings import Names, Seed, Settings, as_list, setting
from rollbook.core.task import MAX_STEPS
from rollbook.core.task_lookup import Tasks
from rollbook.data.mix import DataMix
from rollbook.sim.evaluation.config import EvaluateConfig, RecordConfig

_Count = Annotated[int, Field(ge=1, strict=True)]
_Weight = Annotated[float, Field(ge=0)]
Test = TypeVar("Test", bound=Settings)


class AgentEntry(Settings, Generic[Test]):
    """An agent is trained and scored once for each seed."""

    seeds: Annotated[tuple[Seed, ...], BeforeValidator(as_list)] = setting(
        (0,), "It is trained and scored once for each."
    )
    init: str | None = setting(
        None,
        "Start from the weights of this agent, of the same seed, or from those in this folder.",
        shown="new weights",
        min_length=1,
    )
    evaluate: Test = Field(default={}, validate_default=True)
    more_evaluations: dict[str, Test] = setting(
        {}, "Further evaluations by name. Each takes what it leaves out from `evaluate`."
    )
    note: str = setting("", "A text that the report shows beside its scores.", max_length=200)
    resources: Needs = Needs()

    @property
    def evaluations(self) -> dict[str, Test]:
        """All of its evaluations, by name. The main one has an empty name.

        With `select`, its last checkpoint is scored beside the best.
        """
        return (
            {"": self.evaluate}
            | {
                name: self.evaluate.model_copy(
                    update={key: getattr(config, key) for key in config.model_fields_set}
                )
                for name, config in sorted(self.more_evaluations.items())
            }
            | dict.fromkeys(
                self._label_of_last, self.evaluate.model_copy(update={"checkpoint": "last"})
            )
        )

    @property
    def _label_of_last(self) -> list[str]:
        if not selects(self) or getattr(self.evaluate, "checkpoint", None) != "best":
            return []
        label = "last"
        while label in self.more_evaluations:
            label += "_"
        return [label]

    @property
    def played_as(self) -> dict[str, Any]:
        """The keys of `evaluate` by which `select` tries its checkpoints."""
        return {}

    @property
    def recording(self) -> RecordConfig | None:
        """Which of its own episodes to keep as a dataset, if any."""
        return None

    @property
    def serving(self) -> Settings | None:
        """How its server is reached, if it has one."""
        return None

    @property
    def workplace(self) -> tuple[tuple[Path, ...], str | None]:
        """The user's files that its commands run, and their conda environment."""
        return (), None

    @property
    def is_never_current(self) -> bool:
        """Whether every run builds it again, since it can change unseen."""
        return False

    def training(self, config: type[Settings]) -> Settings:
        """Give the keys that decide what it learns, as an instance of its agent's `config`."""
        return self.part(config)

    @model_validator(mode="before")
    @classmethod
    def _read_bare_select(cls, values: Any) -> Any:
        """Read `select: true` as its defaults, and `select: false` as its absence."""
        if isinstance(values, dict) and isinstance(is_on := values.get("select"), bool):
            return values | {"select": {} if is_on else None}
        return values

    @field_validator("seeds")
    @classmethod
    def _check_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if not 0 < len(set(seeds)) == len(seeds):
            raise UsageError(f"expected one or more different seeds, found {shorten(list(seeds))}")
        return tuple(sorted(seeds))


class SelectConfig(Settings):
    """The choice among checkpoints, on initial states that are in neither the data nor a test."""

    checkpoints: Annotated[int, Field(ge=1, le=10_000)] | Literal["all"] = setting(
        "all",
        "How many of the last checkpoints to try in the simulator, or `all`. The best is chosen, "
        "and of equals the latest. Built-in agents save one for each tenth of their training.",
        shown="all; no choice without `select`",
    )
    episodes: int = setting(
        5,
        "Episodes of each task that a checkpoint is tried on. For MAML, the number of tasks.",
        ge=1,
        le=100_000,
    )

    def steps_to_save(self, steps: int) -> set[int]:
        """Give the steps at which a built-in training of so many saves a checkpoint to try."""
        count = 10 if self.checkpoints == "all" else self.checkpoints
        parts = max(count, 10)
        return {-(-steps * part // parts) for part in range(parts, parts - count, -1)}


NO_SELECTION = SelectConfig(checkpoints=1)
# For a kind whose cards have no `select` unless it is asked for.
OPTIONAL_SELECTION = Field(default=NO_SELECTION, exclude_if=NO_SELECTION.__eq__)


class DataParams(Settings):
    """What an agent learns from."""

    inputs: Annotated[Names, Field(min_length=1)] | None = setting(
        None,
        "Tasks, sources, derived datasets, and agents that `record`.",
        shown="its `tasks`; else all that have an expert",
        flag=None,
        alias="from",
    )
    episodes: _Count | dict[str, _Count] | None = setting(
        None,
        "The number of each dataset's first successful training episodes to learn from. In "
        "params.yaml, also `{name: count}`.",
        shown="all",
    )
    cameras: Names | None = setting(
        None, "The cameras to learn from, and to be shown in evaluation.", shown="all"
    )
    weights: tuple[_Weight, ...] | dict[str, _Weight] | None = setting(
        None,
        "Each dataset's share of the samples: a list in the order of `from`, or "
        "`{name: weight}`, where one that is left out has 1.",
        flag=None,
    )

    def mix(self, names: Sequence[str]) -> DataMix:
        """Give the values for each of these datasets. A look or an agent stands for several."""
        owners = [name if name in (self.inputs or ()) else name.partition("/")[0] for name in names]
        listed, counts, weights = list(dict.fromkeys(owners)), self.episodes, self.weights
        if isinstance(weights, tuple):
            if len(weights) != len(listed) or self.inputs is None:
                raise UsageError(
                    f"data.weights: give one for each name under `from`, or name them: {listed}"
                )
            weights = dict(zip(listed, weights, strict=True))
        for key, given in {"episodes": counts, "weights": weights}.items():
            if isinstance(given, dict) and (unknown := sorted(given.keys() - set(listed))):
                raise UsageError(f"data.{key}: {unknown_name('dataset', unknown[0], listed)}")
        components = (
            tuple(weights.get(each, 1.0) / owners.count(each) for each in owners) if weights else ()
        )
        if components and not any(components):
            raise UsageError("data.weights: at least one must be above 0")
        episodes = tuple(
            counts.get(each) if isinstance(counts, dict) else counts for each in owners
        )
        return DataMix(
            episodes=episodes if counts else (), weights=components, cameras=self.cameras
        )


class DaggerParams(Settings):
    """Rounds in which the expert labels the agent's own episodes, and it is trained anew."""

    rounds: int = setting(1, "Rounds of playing and training anew.", ge=0, le=100)
    episodes: int = setting(10, "Episodes of each task in each round.", ge=1, le=100_000)
    max_steps: int = setting(
        MAX_STEPS,
        "Steps after which the expert takes over at the latest.",
        shown="the task's limit",
        ge=1,
        le=MAX_STEPS,
    )


class RolloutParams(Settings):
    """Which of an agent's own episodes to keep as a dataset."""

    episodes: int = setting(0, "Its own episodes to keep, of each task.", ge=0, le=100_000)
    seed: Seed = setting(0, "The seed of their initial states.")


class LearnerTest(EvaluateConfig):
    """An evaluation of an agent that learns from datasets: in a simulator, or on other datasets."""

    data: Names = setting(
        (),
        "Score it by its action error on these datasets, leaving out the episodes that it learnt "
        "from.",
        shown="none: in the simulator, or on its own held-out episodes",
    )
    held_out: bool = setting(False, "Use only the episodes that those datasets hold out.")

    @field_validator("data", mode="before")
    @classmethod
    def _read_from(cls, value: Any) -> Any:
        """Take `{from: [...]}` too, as an agent's own `data` is written."""
        return value["from"] if isinstance(value, dict) and value.keys() == {"from"} else value


class LearnerEntry(AgentEntry[LearnerTest]):
    """An agent that learns from datasets. With no task, its score is its error on some of them."""

    inputs: Literal["state", "pixels", "points"] = "pixels"  # state: its data has no frames
    tasks: Tasks | None = setting(
        None, "The tasks that it is scored on.", shown="those of its data"
    )
    data: DataParams = DataParams()
    dagger: DaggerParams | None = None
    record: RolloutParams = RolloutParams()

    @property
    def recording(self) -> RecordConfig | None:
        """Which of its own episodes to keep as a dataset, if any."""
        return RecordConfig(**self.record.model_dump()) if self.record.episodes else None

    @property
    def export_format(self) -> str | None:
        """The format in which it is handed its data, unless it reads the datasets themselves."""
        return None

    @property
    def reads_privileged_state(self) -> bool:
        """Whether it asks for the whole state in its export, with objects and goals."""
        return self.inputs == "state"

    @property
    def needs_data(self) -> bool:
        """Whether it learns from the project's tasks if `data.from` names nothing."""
        return True

    @property
    def needs_equal_pictures(self) -> bool:
        """Whether all of its tasks must be rendered, and alike."""
        return False

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.inputs == "state" and self.data.cameras:
            raise UsageError("data.cameras needs `inputs: pixels`")
        if self.dagger and self.data.weights:
            raise UsageError("data.weights cannot go with `dagger`, whose rounds add datasets")
        for config in self.evaluations.values():
            config.check_suits(has_cameras=self.inputs != "state")
            if config.held_out and not config.data:
                raise UsageError("`held_out` in an evaluation needs its `data`")
            if config.epsilon is not None and not self.tasks:
                raise UsageError("`epsilon` is only for a game; name one under `tasks`")
            for task in self.tasks or ():
                config.epsilon_for(TASKS.get(task))
        return self


AnyEntry = AgentEntry[Any]
