"""A cloned policy from its checkpoint."""

from pathlib import Path

import torch

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.language import make_reader
from rollbook.agents.bc.pixel_network import PixelNetwork
from rollbook.agents.bc.policies import PixelPolicy, StatePolicy
from rollbook.agents.bc.state_network import StateNetwork
from rollbook.agents.cards import read_card
from rollbook.agents.checkpoints import filled, read_weights
from rollbook.agents.compute import choose_device
from rollbook.core.errors import DataError

# Other CPUs move a sentence's unit vector by about 1e-6, and other weights by far more.
_ENCODER_TOLERANCE = 1e-3


def load_bc(folder: Path, device: str = "cpu") -> StatePolicy | PixelPolicy:
    """Load the policy that `rollbook train bc` saved in `folder`."""
    card, weights = read_card(folder, BcCard), read_weights(folder)
    config, place = card.config, choose_device(device)
    if config.vision is None:
        with torch.device("meta"):
            from_states = StateNetwork(card)
        return StatePolicy(filled(from_states, weights, folder).to(place), card)
    reader = make_reader(config.vision.language, card.all_instructions)
    probe = reader(card.all_instructions[:1])[0]
    stored = weights.get("text_probe", torch.empty(0))
    if probe.shape != stored.shape or (probe - stored).abs().max() > _ENCODER_TOLERANCE:
        raise DataError(f"{config.vision.language} is not the encoder that {folder} trained with")
    with torch.device("meta"):
        from_pixels = PixelNetwork(card, len(probe))
    return PixelPolicy(filled(from_pixels, weights, folder).to(place), card, reader)
