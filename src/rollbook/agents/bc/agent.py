"""Behaviour cloning as a kind of agent."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import KEYPOINTS, LEARNED, BcConfig
from rollbook.agents.contract import Agent, Dependencies, Training
from rollbook.agents.entries import LearnerEntry
from rollbook.core.needs import Cost
from rollbook.core.places import outside_input
from rollbook.core.policy import Policy

_LOADER_MB = 1000  # for two cameras at 256x256


class BcEntry(BcConfig, LearnerEntry):
    """A behaviour cloning agent's entry under `agents:`."""

    @property
    def needs_equal_pictures(self) -> bool:
        """One encoder reads the frames of all tasks."""
        return self.inputs == "pixels"


class BehaviourCloning(Agent):
    """Train one policy to imitate the datasets' actions."""

    config, entry = BcConfig, BcEntry
    version = 4
    libraries = ("torch", "safetensors")
    is_baseline = ignores_order = True
    trains_in = "processes"

    def train(self, training: Training) -> dict[str, Any]:
        """Train on the successful episodes, and save the last checkpoints."""
        from rollbook.agents.bc.train import train_bc

        return train_bc(training)

    def finish(self, training: Training, step: int | None) -> dict[str, Any]:
        """Keep the chosen checkpoint, or the last, and delete the others."""
        from rollbook.agents.bc.train import keep_step

        return keep_step(training, step or training.config.steps)

    def load(self, folder: Path, device: str) -> Policy:
        """Load a policy from states, pixels or points."""
        from rollbook.agents.bc.loading import load_bc

        return load_bc(folder, device)

    def dependencies(self, config: Mapping[str, Any], *, in_training: bool) -> Dependencies:
        """List the folders of its pretrained encoders."""
        encoders = (config.get("pixels") or config.get("points") or {}) if in_training else {}
        names = {encoders.get(key) for key in ("language", "encoder")} - {None, LEARNED, KEYPOINTS}
        places = (outside_input(Path(name)) for name in sorted(map(str, names)))
        return Dependencies(folders=tuple(filter(Path.is_dir, places)))

    def training_cost(self, config: BcConfig, datasets: int) -> Cost:
        """Estimate the cost from the number of samples and the size of network or frames."""
        samples, size = config.steps * config.batch_size, config.width**2 * config.depth
        trials = config.select.checkpoints * config.select.episodes * datasets
        if config.pixels:
            seconds = 0.015 * samples * math.prod(config.pixels.size) / 96**2
            return Cost(1500 + _LOADER_MB, seconds + 10 * trials, 1e7 + 20 * size)
        if config.points:
            return Cost(4000, 0.015 * samples + 10 * trials, 1e7 + 20 * size)
        size *= 3 if config.head == "flow" else 1
        return Cost(1200, 1e-9 * samples * max(size, 1e5) + trials, 20 * size)

    def evaluation_cost(self, config: BcConfig, test: Any, tasks: int) -> Cost:
        """Estimate the cost of an evaluation, most of which is rendering if there is any."""
        seconds = (20 if config.vision else 1) * (10 if test.backend == "mujoco" else 1)
        return Cost(1200, seconds * test.episodes * tasks, 1e7)

    def describe(self, summary: Mapping[str, Any]) -> str:
        """Give the last loss."""
        return f"loss {summary['loss']:.4f} on {summary['samples']} samples"
