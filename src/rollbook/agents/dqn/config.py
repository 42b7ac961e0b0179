"""Parameters of DQN, and the card of its checkpoints."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from rollbook.agents.cards import FORMAT_VERSION
from rollbook.agents.entries import OPTIONAL_SELECTION, SelectConfig
from rollbook.core.errors import UsageError
from rollbook.core.settings import Device, Settings, Share, setting
from rollbook.suites.atari.config import AtariConfig

# Each convolution's channels, kernel and stride, and the width of the layer after them.
NETWORKS = {
    "nature": (((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),
    "small": (((16, 8, 4), (32, 4, 2)), 256),
}
_LEAST_SIDE = {"nature": 36, "small": 20}


class EpsilonConfig(Settings):
    """The chance of a random action, which falls in a line."""

    start: Share = setting(1.0, "The chance of a random action at first.")
    end: Share = setting(0.01, "That chance at last.")
    steps: int = setting(100_000, "Steps over which it falls, in a line.", ge=1)


class DqnConfig(Settings):
    """The game, the network and its training. A step is one action in one game."""

    kind: Literal["dqn"] = "dqn"
    env: AtariConfig = setting(AtariConfig(), "", flag="")
    steps: int = setting(500_000, "Actions to take, over all games.", ge=1, le=10**9)
    num_envs: int = setting(8, "Games that are played at once.", ge=1, le=1024)
    network: Literal["small", "nature"] = setting(
        "small", "The Q-network: two convolutions and 256 units, or three and 512."
    )
    dueling: bool = setting(True, "Use separate heads for value and advantage.")
    double: bool = setting(True, "Use double Q-learning.")
    n_step: int = setting(5, "Rewards that are summed before bootstrapping.", ge=1, le=100)
    gamma: Share = setting(0.99, "The discount.")
    life_loss_ends_return: bool = setting(
        True, "Carry no value past a lost life. The game itself goes on."
    )
    epsilon: EpsilonConfig = EpsilonConfig()
    capacity: int = setting(
        200_000, "Steps in the experience memory. A million at 84x84 take 7.1 GB.", ge=1, le=10**8
    )
    learning_starts: int = setting(10_000, "Steps before the first update.", ge=0)
    train_every: int = setting(8, "Steps between updates.", ge=1)
    target_every: int = setting(4000, "Steps between copies to the target network.", ge=1)
    batch_size: int = setting(32, "Samples in each update.", ge=1, le=65536)
    learning_rate: float = setting(3e-4, "The learning rate of Adam.", gt=0, le=1)
    threads: int = setting(
        1, "Threads that torch uses. The rounding, and so the weights, depend on it.", ge=1, le=256
    )
    select: SelectConfig = OPTIONAL_SELECTION
    device: Device = setting("auto", "Where to train.", exclude=True)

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
