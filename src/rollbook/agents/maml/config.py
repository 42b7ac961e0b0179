"""Parameters of MAML and of its test, and the card of its checkpoints."""

import itertools
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from rollbook.agents.cards import FORMAT_VERSION
from rollbook.core.family import Spaces
from rollbook.core.family_config import FamilyConfig
from rollbook.core.settings import Device, Seed, Settings, Share, as_list

_Width = Annotated[int, Field(ge=1, le=4096)]
Tasks = Annotated[int, Field(ge=1, le=10_000)]
Episodes = Annotated[int, Field(ge=1, le=10_000)]
InnerSteps = Annotated[int, Field(ge=0, le=100)]
Rate = Annotated[float, Field(ge=0, le=1000)]


class MamlConfig(Settings):
    """The family, the policy, its adaptation to one task, and the TRPO step over many."""

    kind: Literal["maml"] = "maml"
    env: FamilyConfig = FamilyConfig()
    hidden_sizes: Annotated[tuple[_Width, ...], BeforeValidator(as_list), Field(max_length=32)] = (
        64,
        64,
    )
    nonlinearity: Literal["tanh", "relu"] = "tanh"
    iterations: int = Field(default=200, ge=1, le=10**6)
    meta_batch_size: Tasks = 20
    episodes: Episodes = 20  # of a task, before each inner step and after the last
    inner_steps: InnerSteps = 1  # 0: plain TRPO on all tasks, without meta-learning
    inner_rate: Rate = 0.1
    first_order: bool = False
    gamma: Share = 0.99
    gae_lambda: Share = 1.0
    max_kl: float = Field(default=0.01, gt=0, le=10)
    final_max_kl: float | None = Field(default=None, gt=0, le=10)  # reached in a line, if given
    cg_iterations: int = Field(default=10, ge=1, le=1000)
    cg_damping: float = Field(default=1e-5, ge=0, le=1000)
    line_search_steps: int = Field(default=15, ge=1, le=1000)
    line_search_ratio: float = Field(default=0.8, gt=0, lt=1)
    device: Device = Field(default="cpu", exclude=True)

    def max_kl_at(self, iteration: int) -> float:
        """Give the size of the trust region."""
        fall = self.max_kl - (self.final_max_kl or self.max_kl)
        return self.max_kl - fall * iteration / max(self.iterations - 1, 1)

    def memory_mb(self, spaces: Spaces, horizon: int, tasks: int, *, keeps_graphs: bool) -> int:
        """Estimate what `tasks` tasks take at once, beyond the program itself."""
        widths = (spaces.observations, *self.hidden_sizes, spaces.actions)
        weights = sum(before * after for before, after in itertools.pairwise(widths))
        rows, rounds = horizon * self.episodes, self.inner_steps + 1
        # Each layer's values, and two gradients of them.
        graph = 3 * rows * sum(widths) * (tasks * rounds if keeps_graphs else 1)
        episodes = 3 * rows * (spaces.observations + spaces.actions + 4) * tasks * rounds
        return 4 * (graph + episodes + 4 * weights * tasks * rounds) // 10**6


class MetaTestConfig(Settings):
    """Which tasks to adapt to, and how. None: as in training."""

    batches: int = Field(default=10, ge=1, le=10_000)
    meta_batch_size: Tasks = 40
    seed: Seed = 0
    split: Literal["test", "train"] = "test"  # train: new draws of Meta-World's training tasks
    episodes: Episodes | None = None
    inner_steps: InnerSteps | None = None  # at least 1 by default
    inner_rate: Rate | None = None
    later_rate: Rate | None = None  # of the steps after the first; None: inner_rate

    def rates(self, training: MamlConfig) -> tuple[float, ...]:
        """Give the size of each inner step."""
        steps = max(training.inner_steps, 1) if self.inner_steps is None else self.inner_steps
        first = training.inner_rate if self.inner_rate is None else self.inner_rate
        later = first if self.later_rate is None else self.later_rate
        return (first, *[later] * steps)[:steps]

    def applied_to(self, training: MamlConfig) -> MamlConfig:
        """Give the training's config with the sizes of this test."""
        steps, episodes = len(self.rates(training)), self.episodes or training.episodes
        return training.model_copy(update={"inner_steps": steps, "episodes": episodes})


class MamlCard(BaseModel):
    """What it takes to rebuild the policy and its family."""

    format_version: int = FORMAT_VERSION
    config: MamlConfig
    seed: int
    spaces: Spaces
