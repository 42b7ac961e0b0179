"""Parameters of DQN, and the card of its checkpoints."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from rollbook.agents.cards import FORMAT_VERSION
from rollbook.core.errors import UsageError
from rollbook.core.games import MAX_FRAMES, AtariConfig
from rollbook.core.settings import Device, Seed, Settings, Share

# Each convolution's channels, kernel and stride, and the width of the layer after them.
NETWORKS = {
    "nature": (((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),
    "small": (((16, 8, 4), (32, 4, 2)), 256),
}
_LEAST_SIDE = {"nature": 36, "small": 20}


class EpsilonConfig(Settings):
    """The chance of a random action, which falls in a line."""

    start: Share = 1.0
    end: Share = 0.01
    steps: int = Field(default=100_000, ge=1)


class DqnConfig(Settings):
    """The game, the network and its training. A step is one action in one game."""

    kind: Literal["dqn"] = "dqn"
    env: AtariConfig = AtariConfig()
    steps: int = Field(default=500_000, ge=1, le=10**9)
    num_envs: int = Field(default=8, ge=1, le=1024)
    network: Literal["small", "nature"] = "small"
    dueling: bool = True
    double: bool = True
    n_step: int = Field(default=5, ge=1, le=100)
    gamma: Share = 0.99
    life_loss_ends_return: bool = True  # the game goes on, but no value is carried past the loss
    epsilon: EpsilonConfig = EpsilonConfig()
    capacity: int = Field(default=200_000, ge=1, le=10**8)
    learning_starts: int = Field(default=10_000, ge=0)
    train_every: int = Field(default=8, ge=1)  # steps for each update
    target_every: int = Field(default=4000, ge=1)  # steps for each copy to the target network
    batch_size: int = Field(default=32, ge=1, le=65536)
    learning_rate: float = Field(default=3e-4, gt=0, le=1)
    threads: int = Field(default=1, ge=1, le=256)  # a parameter, since it changes the rounding
    device: Device = Field(default="auto", exclude=True)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        least = _LEAST_SIDE[self.network]
        if self.env.resize != "none" and min(self.env.resize) < least:
            raise UsageError(f"the {self.network} network needs env.resize of {least} or more")
        return self


class DqnCard(BaseModel):
    """What it takes to rebuild the network, and to show it the game as in training."""

    format_version: int = FORMAT_VERSION
    config: DqnConfig
    seed: int
    frame_shape: tuple[int, ...] = Field(min_length=2, max_length=3)
    actions: int = Field(ge=1, le=18)


class RecordConfig(Settings):
    """Which of a trained agent's games to keep as a dataset."""

    episodes: int = Field(default=2, ge=0, le=100_000)  # 0: none
    seed: Seed = 0
    epsilon: Share = 0.01
    max_steps: int = Field(default=2000, ge=1, le=MAX_FRAMES)  # a step's frame takes 100 kB
