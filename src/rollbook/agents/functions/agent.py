"""Fit a user's two functions to the contract of agents."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollbook.agents.contract import Training
from rollbook.agents.external import ExternalAgent, ExternalConfig, ExternalEntry
from rollbook.core.errors import UsageError, shorten
from rollbook.core.policy import Policy
from rollbook.core.settings import Device, setting


class FunctionConfig(ExternalConfig):
    """The parameters that decide what a plugin's agent learns."""

    device: Device = setting(
        "auto", "What `train` gets as `device`. `auto` is `cuda` if there is a GPU.", exclude=True
    )


class FunctionEntry(FunctionConfig, ExternalEntry):
    """An entry under `agents:` of a kind that a plugin registers."""


class FunctionAgent(ExternalAgent):
    """Train an agent that a plugin registers."""

    config, entry = FunctionConfig, FunctionEntry

    def __init__(self, train: Callable[..., Any], load: Callable[..., Any]) -> None:
        self._train, self._load = train, load

    def resumes(self, config: Any) -> bool:
        """Only a function that asks whether it is resumed is handed an earlier try's files."""
        return "resumed" in _optional_arguments(self._train, 4)

    def train(self, training: Training) -> dict[str, Any]:
        """Call the user's function on the training episodes, and add a card."""
        from rollbook.agents.functions.training import call_train
        from rollbook.agents.training_data import counts_of, describe, training_components

        components = training_components(training.inputs, training.mix, train_only=True)
        call_train(self._train, _optional_arguments(self._train, 4), components, training)
        self.write_card(training, seen := describe(components))
        return counts_of(components, seen)

    def load(self, folder: Path, device: str) -> Policy:
        """Call the user's function, and check that it gives a policy."""
        wants_device = "device" in _optional_arguments(self._load, 1)
        if wants_device and device == "auto":
            from rollbook.agents.functions.training import device_name

            device = device_name(device)
        policy: Policy = self._load(folder, **{"device": device} if wants_device else {})
        if not all(callable(getattr(policy, method, None)) for method in ("reset", "act")):
            raise UsageError(
                f"`load` of {self.kind} gave {shorten(policy)}; a policy needs the methods "
                "reset(task) and act(observations)"
            )
        return policy


def _optional_arguments(function: Callable[..., Any], required: int) -> list[str]:
    """Name the arguments of a function after the first, which it is always given."""
    return list(inspect.signature(function).parameters)[required:]
