"""A trained policy on disk: safetensors weights and a JSON card. Loading runs no stored code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.bc.network import StateNetwork, one_thread
from rollbook.core.documents import read_json, write_json
from rollbook.core.episode import Array, Floats
from rollbook.core.errors import DataError, UsageError
from rollbook.core.manifest import MAX_BYTES, check_format_version
from rollbook.core.settings import explain
from rollbook.envs.metaworld.catalogue import TaskName

FORMAT_VERSION = 1
CARD_FILE = "checkpoint.json"
WEIGHTS_FILE = "model.safetensors"


class Card(BaseModel):
    """What it takes to rebuild the network, and to keep its training starts out of a test."""

    format_version: int = FORMAT_VERSION
    inputs: tuple[Literal["state"]] = ("state",)
    config: BcConfig
    seed: int
    tasks: list[TaskName] = Field(min_length=1)  # in the order of the network's task indices
    seen_starts: dict[TaskName, list[str]]


class StatePolicy:
    """A `Policy` that reads the observation `state`."""

    def __init__(self, network: StateNetwork, tasks: list[str]) -> None:
        self.tasks = tasks
        self._network = network.eval()
        self._task = 0 if len(tasks) == 1 else None

    def reset(self, task: str) -> None:
        """Choose the task to act on."""
        if task not in self.tasks:
            raise UsageError(f"the policy was not trained on {task}, only on {self.tasks}")
        self._task = self.tasks.index(task)

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map `observations["state"]`, (B, 39), to actions (B, 4)."""
        if self._task is None:
            raise UsageError("call reset(task) before act: the policy knows several tasks")
        state = torch.tensor(observations["state"], dtype=torch.float32)
        with torch.inference_mode(), one_thread():
            action = self._network(state, torch.full((len(state),), self._task))
        clipped: Floats = action.clamp(-1, 1).numpy()
        return clipped


def save_checkpoint(out: Path, network: StateNetwork, card: Card) -> None:
    """Write the weights and the card into the folder `out`."""
    (out / WEIGHTS_FILE).write_bytes(save(network.state_dict()))
    write_json(out / CARD_FILE, card.model_dump(mode="json"))


def read_card(folder: Path) -> Card:
    """Read a checkpoint's description."""
    path = folder / CARD_FILE
    if not path.is_file():
        raise UsageError(f"{folder} is not a checkpoint: it has no {CARD_FILE}")
    document = read_json(path, DataError, MAX_BYTES)
    check_format_version(document, FORMAT_VERSION, path)
    try:
        return Card.model_validate(document)
    except ValidationError as error:
        raise DataError(explain(error, str(path))) from None


def load_policy(folder: Path | str) -> StatePolicy:
    """Load the policy that `rollbook train bc` saved in `folder`."""
    card, weights = read_card(Path(folder)), Path(folder, WEIGHTS_FILE)
    with torch.device("meta"):  # allocates nothing, whatever size the card claims
        network = StateNetwork(len(card.tasks), card.config.width, card.config.depth)
    try:
        network.load_state_dict(load_file(weights), assign=True)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise DataError(f"{weights} is damaged or does not fit {CARD_FILE}: {error}") from None
    return StatePolicy(network, card.tasks)
