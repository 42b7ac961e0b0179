"""A trained policy on disk: safetensors weights and a JSON card. Loading runs no stored code."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from rollbook.agents.bc.card import CARD_FILE, Card, read_card
from rollbook.agents.bc.language import make_reader
from rollbook.agents.bc.pixel_network import PixelNetwork
from rollbook.agents.bc.policies import PixelPolicy, StatePolicy
from rollbook.agents.bc.state_network import StateNetwork
from rollbook.agents.compute import choose_device
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError
from rollbook.core.manifest import MAX_BYTES, digest_of

WEIGHTS_FILE = "model.safetensors"
# Other CPUs move a sentence's unit vector by about 1e-6, and other weights by far more.
_ENCODER_TOLERANCE = 1e-3


def save_checkpoint(out: Path, network: torch.nn.Module, card: Card) -> None:
    """Write the card, and the weights with the card's digest, into the folder `out`."""
    description = card.model_dump(mode="json")
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    out.mkdir(exist_ok=True)
    (out / WEIGHTS_FILE).write_bytes(save(weights, {"card": digest_of(description)}))
    write_json(out / CARD_FILE, description)


def load_policy(folder: Path | str, device: str = "cpu") -> StatePolicy | PixelPolicy:
    """Load the policy that `rollbook train bc` saved in `folder`, on `cpu`, `cuda` or `auto`."""
    card, path = read_card(Path(folder)), Path(folder, WEIGHTS_FILE)
    try:
        with safe_open(path, "pt") as file:
            made_with = (file.metadata() or {}).get("card")
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise DataError(f"{path} is damaged: {error}") from None
    if made_with != digest_of(read_json(path.with_name(CARD_FILE), DataError, MAX_BYTES)):
        raise DataError(
            f"{path} was not saved with this {CARD_FILE}: one was edited or comes from another "
            "run, so the policy would not see what it trained on"
        )
    config, place = card.config, choose_device(device)
    if config.pixels is None:
        with torch.device("meta"):  # allocates nothing, whatever size the card claims
            from_states = StateNetwork(len(card.tasks), config.width, config.depth)
        _fill(from_states, weights, path)
        return StatePolicy(from_states.to(place), card)
    reader = make_reader(config.pixels.language, card.wordings)
    probe = reader(card.wordings[:1])[0]
    stored = weights.get("text_probe", torch.empty(0))
    if probe.shape != stored.shape or (probe - stored).abs().max() > _ENCODER_TOLERANCE:
        raise DataError(f"{config.pixels.language} is not the encoder that {folder} trained with")
    with torch.device("meta"):
        from_pixels = PixelNetwork(card, len(probe))
    _fill(from_pixels, weights, path)
    return PixelPolicy(from_pixels.to(place), card, reader)


def _fill(network: torch.nn.Module, weights: dict[str, torch.Tensor], path: Path) -> None:
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise DataError(f"{path} does not fit {CARD_FILE}: {error}") from None
