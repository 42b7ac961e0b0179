"""Any agent on disk: safetensors weights and a JSON card. Loading runs no stored code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from rollbook.agents.cards import CARD_FILE, read_description
from rollbook.core.digests import digest_of
from rollbook.core.documents import write_json
from rollbook.core.errors import DataError, UsageError

WEIGHTS_FILE = "model.safetensors"

Network = TypeVar("Network", bound=torch.nn.Module)


def save_checkpoint(out: Path, network: torch.nn.Module, card: BaseModel) -> None:
    """Write a network and its card into the folder `out`."""
    save_weights(out, network.state_dict(), card)


def save_weights(out: Path, tensors: Mapping[str, torch.Tensor], card: BaseModel) -> None:
    """Write the card, and the weights with the card's digest, into the folder `out`."""
    description = card.model_dump(mode="json")
    weights = {name: tensor.contiguous() for name, tensor in tensors.items()}
    out.mkdir(exist_ok=True)
    for name in (WEIGHTS_FILE, CARD_FILE):  # each may be a link to another step's
        (out / name).unlink(missing_ok=True)
    (out / WEIGHTS_FILE).write_bytes(save(weights, {"card": digest_of(description)}))
    write_json(out / CARD_FILE, description)


def read_weights(folder: Path) -> dict[str, Any]:
    """Read the weights, and refuse those that were saved with another card."""
    path = folder / WEIGHTS_FILE
    try:
        with safe_open(path, "pt") as file:
            made_with = (file.metadata() or {}).get("card")
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise DataError(f"{path} is damaged: {error}") from None
    if made_with != digest_of(read_description(folder)):
        raise DataError(
            f"{path} was not saved with this {CARD_FILE}: one was edited or comes from another "
            "run, so the policy would not see what it trained on"
        )
    return weights


def filled(network: Network, weights: dict[str, Any], folder: Path) -> Network:
    """Fill a network from the `meta` device, where it took no memory whatever the card claims."""
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise DataError(f"{folder / WEIGHTS_FILE} does not fit {CARD_FILE}: {error}") from None
    return network


def check_fits(base: Mapping[str, torch.Tensor], own: Mapping[str, torch.Tensor]) -> None:
    """Refuse to start a network, whose weights are `own`, from any of other names or shapes."""
    for name in (*own, *base):
        theirs, ours = (
            tuple(each[name].shape) if name in each else "absent" for each in (base, own)
        )
        if theirs != ours:
            raise UsageError(
                f"init: the shapes of the base's weights do not fit: {name} is {theirs} there and "
                f"{ours} here"
            )
