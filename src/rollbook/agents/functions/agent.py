"""Fit a user's two functions to the contract of agents."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollbook.agents.cards import REGISTERED_CARD_FILE
from rollbook.agents.contract import Training
from rollbook.agents.external import ExternalAgent, ExternalEntry, TrainedHereConfig
from rollbook.agents.steps import saved_steps
from rollbook.artifacts.ownership import OWNER_MARK
from rollbook.core.errors import UsageError, shorten
from rollbook.core.policy import Policy

_ROLLBOOKS_FILES = {OWNER_MARK, REGISTERED_CARD_FILE, "curve.csv"}


class FunctionEntry(TrainedHereConfig, ExternalEntry):
    """An entry under `agents:` of a kind that a plugin registers."""


class FunctionAgent(ExternalAgent):
    """Train an agent that a plugin registers."""

    config, entry = TrainedHereConfig, FunctionEntry

    def __init__(self, train: Callable[..., Any], load: Callable[..., Any]) -> None:
        self._train, self._load = train, load

    def is_told_of_resuming(self, config: Any) -> bool:
        """Tell whether the function names `resumed`."""
        return "resumed" in _optional_arguments(self._train, 4)

    def takes_init(self, config: Any) -> bool:
        """Tell whether the function names `init`."""
        return "init" in _optional_arguments(self._train, 4)

    def plays_on_any_device(self, config: TrainedHereConfig) -> bool:
        """A `load` that does not name `device` may put the model where it was trained."""
        return config.device != "cpu" and "device" not in _optional_arguments(self._load, 1)

    def train(self, training: Training) -> dict[str, Any]:
        """Call the user's function on the training episodes, and add a card."""
        from rollbook.agents.functions.training import call_train
        from rollbook.agents.training_data import counts_of, describe, training_components

        components = training_components(training.inputs, training.mix, train_only=True)
        call_train(self._train, _optional_arguments(self._train, 4), components, training)
        self.write_card(training, seen := describe(components))
        return counts_of(components, seen)

    def try_step(self, training: Training, folder: Path) -> dict[str, Any]:
        """Play a checkpoint on the device of the training."""
        from rollbook.agents.scoring import try_step

        return try_step(self, training, folder, training.config.device)

    def finish(self, training: Training, step: int | None) -> dict[str, Any]:
        """Without a choice, take the last step if `train` has saved nothing but its steps."""
        files = {each.name for each in training.out.iterdir()} - _ROLLBOOKS_FILES
        if step is None and files == {"steps"} and (saved := saved_steps(training.out)):
            try:
                self.load(training.out, training.config.device)
            except Exception:  # unless `load` looks among them itself
                step = max(saved)
        return super().finish(training, step)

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
