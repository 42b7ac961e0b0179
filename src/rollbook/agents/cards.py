"""Read the card of any agent's checkpoint, without torch."""

import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from rollbook.agents.preparation import Preparation
from rollbook.artifacts.manifest import check_format_version
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.registry import AGENTS, TASKS
from rollbook.core.settings import explain
from rollbook.rendering.config import RenderConfig
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.instructions import instructions_of

if TYPE_CHECKING:
    from rollbook.agents.contract import Agent

FORMAT_VERSION = 1
MAX_CARD_BYTES = 2**29  # it takes about 200 bytes for each episode of the training
DEFAULT_KIND = "bc"
CARD_FILE = "checkpoint.json"
REGISTERED_CARD_FILE = "rollbook-agent.json"  # apart from any file that a user's agent saves

AnyCard = TypeVar("AnyCard", bound=BaseModel)


class TaskCard(BaseModel):
    """What any agent that learns from episodes says of them."""

    format_version: int = FORMAT_VERSION
    seed: int
    tasks: list[str]  # in the order of a network's task indices
    instructions: dict[str, Annotated[list[str], Field(min_length=1)]]
    seen_starts: dict[str, list[str]]
    # By task: what its episodes' simulator was made with, such as a robot and its controller.
    simulator_options: dict[str, dict[str, Any]] = Field(default={}, exclude_if=operator.not_)
    # Of the agent that it started from. A folder of somebody else's weights has an unknown past.
    base_instructions: list[str] = Field(default=[], exclude_if=operator.not_)
    has_unknown_base: bool = Field(default=False, exclude_if=operator.not_)

    def options_for(self, task: str) -> Mapping[str, Any]:
        """Give the options of a task's simulator. A new task gets those of one of its suite."""
        known, packages = self.simulator_options, TASKS.get(task).packages
        alike = (t for t in known if (found := TASKS.find(t)) and found.packages == packages)
        return known.get(task) or known.get(next(alike, ""), {})

    @property
    def all_instructions(self) -> list[str]:
        """Every instruction of the training data."""
        return sorted({text for texts in self.instructions.values() for text in texts})

    @property
    def seen_instructions(self) -> list[str] | None:
        """Those, and the ones that its base was trained on. None: its training data is unknown."""
        if self.has_unknown_base or not self.tasks:
            return None
        return sorted({*self.all_instructions, *self.base_instructions})

    def instructions_for(
        self, offered: Mapping[str, Sequence[str]], config: EvaluateConfig
    ) -> dict[str, Sequence[str]]:
        """Choose each task's for a test: those of the training, or those `offered` that are new."""
        if not config.holds_out:
            # Data that names no registered task may be of any.
            others = [
                t
                for name, own in self.instructions.items()
                if not TASKS.find(name)
                for t in own
                if t
            ]
            return {
                task: self.instructions.get(task) or others or texts or instructions_of(task)
                for task, texts in offered.items()
            }
        seen = {*self.all_instructions, *self.base_instructions}
        unseen = {task: [t for t in texts if t not in seen] for task, texts in offered.items()}
        for task, texts in unseen.items():
            if not texts:
                raise UsageError(
                    f"the policy trained on every instruction of {task}; "
                    "collect with instructions.hold_out, or name a file of other instructions"
                )
        return dict(unseen)

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        if self.instructions.keys() != set(self.tasks):
            raise ValueError("instructions and tasks name different tasks")
        return self


class Experience(BaseModel):
    """The episodes that an agent learnt from, and what had been done to them."""

    trained_on: list[str] | None = None  # their identities. None: the checkpoint does not say
    fingerprints: list[str] = Field(default_factory=list)  # which copies of them share
    # Fingerprints of the starts of its base's episodes, where that does not list the episodes.
    learnt_starts: list[str] = Field(default=[], exclude_if=operator.not_)
    preparations: dict[str, Preparation] = Field(default_factory=dict)  # by task


class DataCard(TaskCard):
    """A `TaskCard`, and how to set up the simulators that the policy is played in."""

    # By task, how the training frames were drawn, for a policy without a `view` of its own.
    views: dict[str, RenderConfig] = Field(default_factory=dict)


def read_description(folder: Path) -> dict[str, Any]:
    """Read a card as plain values."""
    path = _card_file(folder)
    if not path.is_file():
        raise UsageError(f"{folder} is not a checkpoint: it has no {CARD_FILE}")
    document: dict[str, Any] = read_json(path, DataError, MAX_CARD_BYTES)
    check_format_version(document, FORMAT_VERSION, path)
    return document


def read_card(folder: Path, model: type[AnyCard]) -> AnyCard:
    """Read and check a card."""
    try:
        return model.model_validate(read_description(folder))
    except ValidationError as error:
        raise DataError(explain(error, str(_card_file(folder)))) from None


def agent_of(folder: Path) -> "Agent":
    """Give the agent whose checkpoint lies in `folder`, and refuse one that is not registered."""
    config = read_description(folder).get("config")
    kind = str(config.get("kind", DEFAULT_KIND)) if isinstance(config, dict) else DEFAULT_KIND
    agent: Agent | None = AGENTS.find(kind)
    if agent is None:
        raise UsageError(
            f"{folder} holds an agent of the kind {shorten(kind)}, which no plugin registers; "
            "name its file with --plugins"
        )
    return agent


def _card_file(folder: Path) -> Path:
    return folder / (
        REGISTERED_CARD_FILE if (folder / REGISTERED_CARD_FILE).exists() else CARD_FILE
    )
