"""Parameters of MAML and of its test, and the card of its checkpoints."""

import itertools
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, Field

from rollbook.agents.cards import FORMAT_VERSION
from rollbook.agents.entries import OPTIONAL_SELECTION, SelectConfig
from rollbook.core.settings import Device, Seed, Settings, Share, as_list, setting
from rollbook.sim.evaluation.config import CHECKPOINT, Checkpoint
from rollbook.suites.families.config import FamilyConfig
from rollbook.suites.families.family import Spaces

_Width = Annotated[int, Field(ge=1, le=4096)]
Tasks = Annotated[int, Field(ge=1, le=10_000)]
Episodes = Annotated[int, Field(ge=1, le=10_000)]
InnerSteps = Annotated[int, Field(ge=0, le=100)]
Rate = Annotated[float, Field(ge=0, le=1000)]


class MamlConfig(Settings):
    """The family, the policy, its adaptation to one task, and the TRPO step over many."""

    extra_flags: ClassVar = {
        "task": ("env.options.task", "The Meta-World task of the family ML1; by default reach-v3.")
    }

    kind: Literal["maml"] = "maml"
    env: FamilyConfig = setting(FamilyConfig(), "", flag="")
    hidden_sizes: Annotated[tuple[_Width, ...], BeforeValidator(as_list)] = setting(
        (64, 64), "The widths of the policy's hidden layers, up to 32 of them.", max_length=32
    )
    nonlinearity: Literal["tanh", "relu"] = setting("tanh", "The policy's activation function.")
    iterations: int = setting(200, "TRPO steps.", ge=1, le=10**6)
    meta_batch_size: Tasks = setting(20, "Tasks in each iteration.")
    episodes: Episodes = setting(20, "Episodes of a task before each inner step, and at the end.")
    inner_steps: InnerSteps = setting(
        1, "Adaptation steps. With 0 it is plain TRPO on all tasks, without meta-learning."
    )
    inner_rate: Rate = setting(0.1, "The learning rate of adaptation.")
    first_order: bool = setting(False, "Leave out the second derivatives.")
    gamma: Share = setting(0.99, "The discount.")
    gae_lambda: Share = setting(1.0, "The lambda of generalised advantage estimation.")
    max_kl: float = setting(0.01, "The size of the trust region.", gt=0, le=10)
    final_max_kl: float | None = setting(
        None, "The size that it falls to, in a line.", shown="`max_kl`", gt=0, le=10
    )
    cg_iterations: int = setting(10, "Iterations of conjugate gradients.", ge=1, le=1000)
    cg_damping: float = setting(1e-5, "The damping of conjugate gradients.", ge=0, le=1000)
    line_search_steps: int = setting(15, "The most steps of the line search.", ge=1, le=1000)
    line_search_ratio: float = setting(0.8, "The factor of each such step.", gt=0, lt=1)
    select: SelectConfig = OPTIONAL_SELECTION
    device: Device = setting("cpu", "Where to train.", exclude=True)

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
    """Which tasks to adapt to, and how."""

    batches: int = setting(10, "Batches of tasks.", flag="num-batches", ge=1, le=10_000)
    meta_batch_size: Tasks = setting(40, "Tasks in each batch.")
    seed: Seed = setting(0, "The seed of the tasks and their episodes.")
    checkpoint: Checkpoint = CHECKPOINT
    split: Literal["test", "train"] = setting(
        "test", "Adapt to the family's held-out tasks, or to new draws of its training tasks."
    )
    episodes: Episodes | None = setting(
        None, "Episodes for each adaptation step.", shown="as in training"
    )
    inner_steps: InnerSteps | None = setting(
        None, "Adaptation steps.", shown="as in training, and at least 1"
    )
    inner_rate: Rate | None = setting(
        None, "The learning rate of adaptation.", shown="as in training"
    )
    later_rate: Rate | None = setting(
        None, "The learning rate of the steps after the first.", shown="`inner_rate`"
    )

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
