"""DQN as a kind of agent."""

import math
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from rollbook.agents.cards import DataCard, read_card
from rollbook.agents.contract import Agent, Dependencies, Training
from rollbook.agents.dqn.config import DqnCard, DqnConfig
from rollbook.agents.entries import AgentEntry
from rollbook.core.needs import Cost
from rollbook.core.policy import Policy
from rollbook.core.registry import TASKS
from rollbook.sim.evaluation.config import EvaluateConfig, RecordConfig
from rollbook.suites.atari.config import AtariConfig

_LARGEST_SCREEN = (250, 160)


class DqnEntry(DqnConfig, AgentEntry[EvaluateConfig]):
    """An entry under `agents:` with `kind: dqn`."""

    record: RecordConfig = RecordConfig()

    @property
    def recording(self) -> RecordConfig | None:
        """Which of its games to keep as a dataset, if any."""
        return self.record if self.record.episodes else None

    @model_validator(mode="after")
    def _check_evaluations(self) -> Self:
        for config in self.evaluations.values():
            config.check_suits(has_cameras=False)
        return self


class _GameCard(DataCard):
    env: AtariConfig

    def options_for(self, task: str) -> Mapping[str, Any]:
        return self.env.model_dump()


class Dqn(Agent):
    """Train DQN on an Atari game."""

    config, entry, argument = DqnConfig, DqnEntry, "env.env_id"
    libraries = ("torch", "safetensors")
    compared_as = "games"
    trains_in, imports = "threads", "learning"

    def train(self, training: Training) -> dict[str, Any]:
        """Act in several games at once, and learn from the experience memory."""
        from rollbook.agents.dqn.train import train_dqn

        return train_dqn(training)

    def total_steps(self, config: DqnConfig) -> int:
        """Give its actions, over all games."""
        return -(-config.steps // config.num_envs) * config.num_envs

    def takes_init(self, config: DqnConfig) -> bool:
        """It starts from another Q-network, with an empty experience memory."""
        return True

    def weight_shapes(self, config: DqnConfig) -> dict[str, Any]:
        """Give the parameters of the network and of its frames, and the game's actions."""
        env = config.env.model_dump(include={"resize", "gray_scale", "frame_stack"})
        with closing(TASKS.get(config.env.env_id).make(**config.env.model_dump())) as game:
            actions = int((game.features["action"].high or [0])[0]) + 1
        shapes = config.model_dump(include={"network", "dueling"})
        return shapes | {f"env.{key}": env[key] for key in env} | {"the number of actions": actions}

    def load(self, folder: Path, device: str) -> Policy:
        """Load the greedy policy."""
        from rollbook.agents.dqn.policy import load_dqn

        return load_dqn(folder, device)

    def card(self, checkpoint: Path) -> DataCard:
        """Describe the checkpoint's one game, with the preprocessing that it trained with."""
        own = read_card(checkpoint, DqnCard)
        game = TASKS.get(own.config.env.env_id)
        return _GameCard(
            seed=own.seed,
            tasks=[game.name],
            instructions={game.name: list(game.instructions)},
            seen_starts={},
            env=own.config.env,
        )

    def tasks(self, config: Mapping[str, Any]) -> tuple[str, ...]:
        """Name the game that the agent trains on."""
        return (AtariConfig.parse(config.get("env")).env_id,)

    def dependencies(self, config: Mapping[str, Any], *, in_training: bool) -> Dependencies:
        """Name the emulator's package."""
        return Dependencies(TASKS.get(self.tasks(config)[0]).packages)

    def training_cost(self, config: DqnConfig, datasets: int) -> Cost:
        """Estimate memory from the experience memory, and time from the updates."""
        env = config.env
        pixels = math.prod(_LARGEST_SCREEN if env.resize == "none" else env.resize)
        frames = min(config.capacity, config.steps) * pixels * (1 if env.gray_scale else 3)
        a_sample = (4e-3 if config.network == "nature" else 1.6e-3) * pixels / 84**2
        a_step = 3e-3 + a_sample * config.batch_size / config.train_every
        return Cost(800 + frames / 1e6, config.steps * a_step, 2e7)

    def evaluation_cost(self, config: DqnConfig, test: Any, tasks: int) -> Cost:
        """Allow a minute for a game."""
        return Cost(600, 60 * test.episodes, 1e7)

    def describe(self, summary: Mapping[str, Any]) -> str:
        """Give the mean score of the last games."""
        score = summary["score"]
        outcome = "no game ended" if score is None else f"the last scored {score:.0f}"
        return f"{summary['steps']} steps of {summary['game']}; {outcome}"
