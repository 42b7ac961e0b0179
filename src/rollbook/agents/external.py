"""What agents share whose code is not rollbook's: a plugin's functions, commands and servers."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import JsonValue

from rollbook.agents.cards import REGISTERED_CARD_FILE, DataCard, Experience, read_card
from rollbook.agents.contract import Agent, Training
from rollbook.agents.entries import LearnerEntry, SelectConfig
from rollbook.core.documents import read_yaml, write_json
from rollbook.core.settings import Settings, setting


class ExternalConfig(Settings):
    """The parameters that decide what such an agent learns."""

    kind: str
    options: dict[str, JsonValue] = setting(
        {}, "Values for its own code. On the command line, a YAML or JSON file of them."
    )
    select: SelectConfig = SelectConfig()

    @classmethod
    def from_flags(cls, values: dict[str, Any]) -> Self:
        """Read the file that `--options` names."""
        if isinstance(values.get("options"), str):
            values = values | {"options": read_yaml(Path(values["options"]))}
        return cls.parse(values)


class ExternalEntry(ExternalConfig, LearnerEntry):
    """An entry under `agents:` whose code is not rollbook's."""

    inputs: Literal["state", "pixels"] = "pixels"


class ExternalCard(DataCard, Experience):
    """What rollbook adds to the files that the agent saves."""

    config: ExternalConfig
    step: int | None = None  # of the chosen checkpoint in `steps`, if there was a choice


class ExternalAgent(Agent):
    """An agent that saves files of its own, and may save checkpoints as `out/steps/<n>/`."""

    version = 2

    def write_card(self, training: Training, seen: dict[str, Any]) -> None:
        """Add the card to its files. `seen` describes its training data."""
        card = ExternalCard(config=training.config.part(ExternalConfig), seed=training.seed, **seen)
        _save(card, training.out)

    def finish(self, training: Training, step: int | None) -> dict[str, Any]:
        """Note the chosen step in the card. All of its checkpoints stay."""
        if step is None:
            return {}
        card = read_card(training.out, ExternalCard)
        _save(card.model_copy(update={"step": step}), training.out)
        return {"step": step}

    def weights_in(self, checkpoint: Path) -> Path:
        """Give the folder of the chosen step, if there was a choice."""
        step = read_card(checkpoint, ExternalCard).step
        saved = (each for each in checkpoint.glob("steps/*/") if each.name.isdecimal())
        return next((each for each in saved if int(each.name) == step), checkpoint)


def _save(card: ExternalCard, folder: Path) -> None:
    (folder / REGISTERED_CARD_FILE).unlink(missing_ok=True)  # it may be a link to an earlier try's
    write_json(folder / REGISTERED_CARD_FILE, card.model_dump(mode="json"))
