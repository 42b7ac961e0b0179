"""MAML as a kind of agent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.agents.contract import Agent, Dependencies, Training
from rollbook.agents.entries import AgentEntry
from rollbook.agents.maml.config import MamlConfig, MetaTestConfig
from rollbook.agents.maml.reference import read_reference_config
from rollbook.core.needs import Cost
from rollbook.core.plugins import loaded_files
from rollbook.core.policy import Policy
from rollbook.core.registry import FAMILIES
from rollbook.core.settings import merged
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.suites.families.config import FamilyConfig
from rollbook.suites.families.family import Spaces

_LARGEST_FAMILY = Spaces(39, 6)
_HORIZON_IF_UNKNOWN = 500
_TASKS_AT_ONCE_IN_A_TEST = 20


class MamlEntry(MamlConfig, AgentEntry[MetaTestConfig]):
    """An entry under `agents:` with `kind: maml`."""


class Maml(Agent):
    """Meta-train a policy with MAML-TRPO. --config may be a config of pytorch-maml-rl."""

    config, entry, argument = MamlConfig, MamlEntry, "env.family"
    libraries = ("torch", "safetensors")
    page = "rollbook.reports.meta_page:write_meta_page"
    compared_as = None  # a meta-test has no initial states to pair
    trains_in, imports = "processes", "learning"

    def train(self, training: Training) -> dict[str, Any]:
        """Draw tasks, adapt to each, and take a TRPO step on the outcome, many times."""
        from rollbook.agents.maml.train import train_maml

        return train_maml(training)

    def total_steps(self, config: MamlConfig) -> int:
        """Give its TRPO steps."""
        return config.iterations

    def takes_init(self, config: MamlConfig) -> bool:
        """It starts from another meta-trained policy."""
        return True

    def weight_shapes(self, config: MamlConfig) -> dict[str, Any]:
        """Give the parameters of the policy, and the sizes of its family."""
        shapes = config.model_dump(include={"hidden_sizes", "nonlinearity"})
        return shapes | {"the family": config.env.make().spaces}

    def try_step(self, training: Training, folder: Path) -> dict[str, Any]:
        """Score a checkpoint by its return after adapting."""
        from rollbook.agents.maml.meta_test import try_step

        return try_step(folder, training.config.select.episodes, training.workers)

    def load(self, folder: Path, device: str) -> Policy:
        """Load the policy as it is before any adaptation."""
        from rollbook.agents.maml.policy import load_maml

        return load_maml(folder, device)

    def test_config(self, config: EvaluateConfig) -> MetaTestConfig:
        """Adapt to as many tasks as there are episodes."""
        config.check_suits(has_cameras=False)
        shared = config.model_dump(include={"seed", "checkpoint"})
        return MetaTestConfig.parse({"batches": 1, "meta_batch_size": config.episodes, **shared})

    def evaluate(self, out: Path, checkpoint: Path, **params: Any) -> dict[str, Any]:
        """Adapt to tasks that it has not seen."""
        from rollbook.agents.maml.meta_test import meta_test

        weights = self.weights_at(checkpoint, params["config"].checkpoint)
        return meta_test(out, weights, config=params["config"], workers=params["workers"])

    def dependencies(self, config: Mapping[str, Any], *, in_training: bool) -> Dependencies:
        """Name the family's simulators, and the code of a user's own family."""
        env = FamilyConfig.parse(config.get("env"))
        packages, source = env.maker.packages, FAMILIES.source_of(env.family)
        if source is None:
            return Dependencies(packages)
        # Which file has called `gymnasium.register` is not known.
        return Dependencies(packages, (source.plugin, *(() if source.batch else loaded_files())))

    def training_cost(self, config: MamlConfig, datasets: int) -> Cost:
        """Estimate the cost from the steps of all iterations."""
        return _cost(config, config.iterations * config.meta_batch_size, is_training=True)

    def evaluation_cost(self, config: MamlConfig, test: MetaTestConfig, tasks: int) -> Cost:
        """Estimate the cost from the steps of all tested tasks."""
        tested = test.batches * test.meta_batch_size
        return _cost(test.applied_to(config), tested, is_training=False)

    def config_from(self, file: Path | None, flags: dict[str, Any]) -> MamlConfig:
        """Lay the flags over a config of pytorch-maml-rl. Another family replaces its `env`."""
        values = read_reference_config(file).model_dump() if file else {}
        if "family" in flags.get("env", {}):
            values.pop("env", None)
        return MamlConfig.parse(merged(values, flags))

    def describe(self, summary: Mapping[str, Any]) -> str:
        """Give the returns of the last iteration."""
        before, after = summary["return_before"], summary["return_after"]
        return f"the last tasks returned {before:.2f} before adapting, {after:.2f} after"


def _cost(config: MamlConfig, tasks: int, *, is_training: bool) -> Cost:
    horizon = config.env.horizon or _HORIZON_IF_UNKNOWN
    steps = tasks * config.episodes * horizon * (config.inner_steps + 1)
    at_once = config.meta_batch_size if is_training else _TASKS_AT_ONCE_IN_A_TEST
    memory = config.memory_mb(_LARGEST_FAMILY, horizon, at_once, keeps_graphs=is_training)
    return Cost(800 + memory, steps * config.env.maker.seconds_a_step, 1e6)
