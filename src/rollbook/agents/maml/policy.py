"""Load meta-trained weights: from rollbook's checkpoints, or from a `policy.th`."""

import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rollbook.agents.cards import read_card
from rollbook.agents.checkpoints import read_weights
from rollbook.agents.compute import choose_device, repeatable
from rollbook.agents.maml.config import MamlCard
from rollbook.agents.maml.network import Network
from rollbook.core.display import in_bytes
from rollbook.core.episode import Array
from rollbook.core.errors import DataError, UsageError

MAX_WEIGHT_BYTES = 256 * 10**6


class StartingPolicy:
    """A `Policy` that takes the likeliest action, before any adaptation."""

    def __init__(self, network: Network, weights: Tensor) -> None:
        self._network, self._weights = network, weights[None]

    def reset(self, task: str) -> None:
        """Keep nothing: it is the same for every task."""

    def act(self, observations: Mapping[str, Array]) -> Array:
        """Map `observations["state"]`, (B, width), to actions, which the family clips."""
        states = np.asarray(observations.get("state", ()), np.float32)
        if states.shape[1:] != (width := self._network.spaces.observations,):
            raise UsageError(f"the policy reads `state` as (B, {width}), found {states.shape}")
        with torch.inference_mode(), repeatable():
            seen = torch.tensor(states[None], device=self._weights.device)
            actions: Array = self._network(self._weights, seen).mode[0].cpu().numpy()
        return actions


def load_maml(folder: Path, device: str = "cpu") -> StartingPolicy:
    """Load the policy that `rollbook train maml` saved in `folder`."""
    card = read_card(folder, MamlCard)
    network = Network(card.config, card.spaces)
    return StartingPolicy(network, network.flatten(read_weights(folder)).to(choose_device(device)))


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Read the tensors that `torch.save` wrote, and refuse anything else that a pickle may hold."""
    if not path.is_file():
        raise UsageError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    _check_size(path.stat().st_size, path)
    refusal = f"{path} is damaged, or holds more than a state dict of tensors"
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(sum(entry.file_size for entry in archive.infolist()), path)
        with warnings.catch_warnings(action="ignore"):
            tensors = torch.load(path, map_location="cpu", weights_only=True)
    except (DataError, PermissionError):
        raise
    except Exception:  # torch raises all kinds, with advice to turn the protection off
        raise DataError(refusal) from None
    if not isinstance(tensors, Mapping) or not all(
        isinstance(name, str) and _is_plain(each) for name, each in tensors.items()
    ):
        raise DataError(refusal)
    _check_size(sum(each.numel() * each.element_size() for each in tensors.values()), path)
    return dict(tensors)


def _is_plain(value: object) -> bool:
    if not isinstance(value, Tensor):
        return False
    return value.layout == torch.strided and value.is_floating_point() and value.is_cpu


def _check_size(size: int, path: Path) -> None:
    if size > MAX_WEIGHT_BYTES:
        raise DataError(f"{path} holds more than the limit of {in_bytes(MAX_WEIGHT_BYTES)}")
