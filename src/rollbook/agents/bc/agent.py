"""Behaviour cloning as a kind of agent."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import KEYPOINTS, LEARNED, BcConfig
from rollbook.agents.cards import read_card
from rollbook.agents.contract import Agent, Dependencies, Training
from rollbook.agents.entries import LearnerEntry
from rollbook.core.feature import Features, observed
from rollbook.core.needs import Cost
from rollbook.core.places import outside_input
from rollbook.core.policy import Policy

_LOADER_MB = 1000  # for two cameras at 256x256
_KEYS_OF_ENCODERS = {"size", "channels", "layers", "language", "encoder", "colours"}
_CAMERAS = "the number of cameras"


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
    trains_in, imports = "processes", "learning"

    def train(self, training: Training) -> dict[str, Any]:
        """Train on the successful episodes, and save the last checkpoints."""
        from rollbook.agents.bc.train import train_bc

        return train_bc(training)

    def finish(self, training: Training, step: int | None) -> dict[str, Any]:
        """Make the chosen checkpoint, or else the last, the policy's own."""
        from rollbook.agents.bc.train import keep_step

        return keep_step(training, step or training.config.steps)

    def total_steps(self, config: BcConfig) -> int:
        """Give its gradient steps."""
        return config.steps

    def takes_init(self, config: BcConfig) -> bool:
        """It starts from another cloned policy."""
        return True

    def weight_shapes(self, config: BcConfig) -> dict[str, Any]:
        """Give the parameters of the network."""
        shapes = config.model_dump(include={"inputs", "head", "width", "depth"})
        shapes |= {"window": config.timing.window, "chunk": config.timing.chunk}
        shapes |= {"observations": sorted(config.observations)} if config.observations else {}
        encoder = config.vision.model_dump(include=_KEYS_OF_ENCODERS) if config.vision else {}
        return shapes | {f"{config.inputs}.{key}": value for key, value in encoder.items()}

    def data_shapes(self, config: BcConfig, features: Features) -> dict[str, Any]:
        """Give the widths of the action and of the vectors that it reads, and count the cameras."""
        widths = {name: math.prod(each.shape) for name, each in features.items()}
        read = config.observations or (() if config.vision else tuple(observed(features)))
        shapes = {
            f"the width of `{name}`": widths[name]
            for name in ("action", *read)
            if widths.get(name, 0) > 0 and not features[name].is_drawn
        }
        cameras = sum(each.kind == "image" for each in features.values())
        return shapes | ({_CAMERAS: cameras} if config.pixels and cameras else {})

    def data_shapes_in(self, checkpoint: Path) -> list[dict[str, Any]]:
        """Read the same of each of its tasks."""
        card = read_card(checkpoint, BcCard)
        return [
            {f"the width of `{name}`": n for name, n in [("action", len(s.low)), *s.observations]}
            | ({_CAMERAS: len(card.cameras)} if card.config.pixels else {})
            for s in card.spaces.values()
        ]

    def config_in(self, checkpoint: Path) -> BcConfig:
        """Read them through the card, which knows their older forms."""
        return read_card(checkpoint, BcCard).config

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
        trials = len(config.select.steps_to_save(config.steps)) * config.select.episodes * datasets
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
