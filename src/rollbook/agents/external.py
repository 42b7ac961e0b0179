"""What agents share whose code is not rollbook's: a plugin's functions, commands and servers."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import JsonValue

from rollbook.agents.cards import REGISTERED_CARD_FILE, DataCard, Experience, read_card
from rollbook.agents.contract import Agent, Training
from rollbook.agents.entries import NO_SELECTION, LearnerEntry, SelectConfig
from rollbook.agents.finetuning import with_past_of
from rollbook.agents.steps import saved_steps
from rollbook.core.documents import read_yaml, write_json
from rollbook.core.settings import Device, Settings, setting


class ExternalConfig(Settings):
    """The parameters that decide what such an agent learns."""

    kind: str
    options: dict[str, JsonValue] = setting(
        {}, "Values for its own code. On the command line, a YAML or JSON file of them."
    )
    select: SelectConfig = NO_SELECTION

    @classmethod
    def from_flags(cls, values: dict[str, Any]) -> Self:
        """Read the file that `--options` names."""
        if isinstance(values.get("options"), str):
            values = values | {"options": read_yaml(Path(values["options"]))}
        return cls.parse(values)


class TrainedHereConfig(ExternalConfig):
    """Those of such an agent whose training rollbook starts."""

    device: Device = setting(
        "auto", "Where to train. `auto` is `cuda` if there is a GPU.", exclude=True
    )


class ExternalEntry(ExternalConfig, LearnerEntry):
    """An entry under `agents:` whose code is not rollbook's."""

    inputs: Literal["state", "pixels"] = "pixels"

    @property
    def played_as(self) -> dict[str, Any]:
        """The keys of `evaluate` without which its checkpoints would not play as in the test."""
        return self.evaluate.model_dump(include={"execute", "render"}, exclude_none=True)


class ExternalCard(DataCard, Experience):
    """What rollbook adds to the files that the agent saves."""

    config: ExternalConfig
    step: int | None = None  # of the chosen checkpoint in `steps`, if there was a choice


class ExternalAgent(Agent):
    """An agent that saves files of its own, and may save checkpoints as `out/steps/<n>/`."""

    version = 2
    saves_steps_unasked = True

    def total_steps(self, config: ExternalConfig) -> int | None:
        """Take `options.steps` for it."""
        steps = config.options.get("steps")
        return steps if type(steps) is int and steps > 0 else None

    def write_card(self, training: Training, seen: dict[str, Any]) -> None:
        """Add the card to its files. `seen` describes its training data."""
        config, seen = training.config.part(ExternalConfig), with_past_of(training.base, seen)
        _save(ExternalCard(config=config, seed=training.seed, **seen), training.out)

    def finish(self, training: Training, step: int | None) -> dict[str, Any]:
        """Note the chosen step in the card, and how it was chosen. Its own files stay."""
        changes = {"step": step, "config": training.config.part(ExternalConfig)}
        _save(read_card(training.out, ExternalCard).model_copy(update=changes), training.out)
        return {} if step is None else {"step": step}

    def weights_in(self, checkpoint: Path) -> Path:
        """Give the folder of the chosen step, if there was a choice."""
        step = read_card(checkpoint, ExternalCard).step
        return checkpoint if step is None else saved_steps(checkpoint).get(step, checkpoint)


def _save(card: ExternalCard, folder: Path) -> None:
    (folder / REGISTERED_CARD_FILE).unlink(missing_ok=True)  # it may be a link to an earlier try's
    write_json(folder / REGISTERED_CARD_FILE, card.model_dump(mode="json"))
