"""A training run's state on disk, for it to go on after a kill."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from rollbook.artifacts.staging import replacing
from rollbook.core.stopping import is_asked_to_stop

SECONDS_BETWEEN = 30.0


class Snapshot:
    """Holds a network, its optimiser and some plain notes, in one file that is replaced whole."""

    def __init__(
        self, path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer | None = None
    ) -> None:
        self._path, self._network, self._optimiser = path, network, optimiser
        self._saved_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        """Whether enough work has been done since the last one, or the training must stop."""
        return is_asked_to_stop() or time.monotonic() - self._saved_at >= SECONDS_BETWEEN

    def save(self, notes: dict[str, Any]) -> None:
        """Write the present state. If the training has been told to stop, it ends here."""
        tensors = {f"network/{name}": each for name, each in self._network.state_dict().items()}
        states = self._optimiser.state_dict()["state"] if self._optimiser else {}
        for index, state in states.items():
            tensors |= {f"{index}/{name}": each for name, each in state.items()}
        plain = {name: tensor.contiguous() for name, tensor in tensors.items()}
        with replacing(self._path) as file:
            file.write(save(plain, {"notes": json.dumps(notes)}))
        self._saved_at = time.monotonic()
        if is_asked_to_stop():
            raise SystemExit

    def restore(self) -> dict[str, Any] | None:
        """Load the saved state and give its notes, or None if there is none to be had."""
        groups: dict[str, dict[str, torch.Tensor]] = {}
        with suppress(OSError, SafetensorError), safe_open(self._path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 - it is no dict
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
            notes: dict[str, Any] = json.loads(file.metadata()["notes"])
            self._network.load_state_dict(groups.pop("network"))
            if self._optimiser is None:
                return notes
            weights = [each for group in self._optimiser.param_groups for each in group["params"]]
            state = {int(i): _laid_out_as(weights[int(i)], each) for i, each in groups.items()}
            self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
            return notes
        return None


def _laid_out_as(weight: torch.Tensor, state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """A fused optimiser pairs values by their place in memory, which channels-last changes."""
    return {
        name: torch.empty_like(weight).copy_(each) if each.shape == weight.shape else each
        for name, each in state.items()
    }
