"""An agent that is trained by one shell command, and served by another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from rollbook.agents.cards import REGISTERED_CARD_FILE, read_card
from rollbook.agents.command.config import CommandConfig, CommandEntry, Serving
from rollbook.agents.contract import Training
from rollbook.agents.external import ExternalAgent, ExternalCard
from rollbook.core.errors import UsageError
from rollbook.core.needs import Cost
from rollbook.core.policy import Policy
from rollbook.core.settings import Settings


class CommandAgent(ExternalAgent):
    """An agent in a repository of its own."""

    config, entry = CommandConfig, CommandEntry
    runs_commands = True

    def is_told_of_resuming(self, config: CommandConfig) -> bool:
        """Tell whether the command names `{resumed}`."""
        return "{resumed}" in config.train

    def takes_init(self, config: CommandConfig) -> bool:
        """Tell whether the command names `{init}`."""
        return "{init}" in config.train

    def plays_on_any_device(self, config: CommandConfig) -> bool:
        """Its server takes what it finds."""
        return config.device != "cpu"

    def train(self, training: Training) -> dict[str, Any]:
        """Run the command, and add a card to what it leaves."""
        from rollbook.agents.command.running import run_training
        from rollbook.agents.training_data import counts_of, describe, training_components

        components = training_components(training.inputs[1:], training.mix)
        run_training(training)
        self.write_card(training, seen := describe(components))
        return counts_of(components, seen)

    def load(self, folder: Path, device: str) -> NoReturn:
        """Refuse, since only its own server can read its files."""
        raise UsageError(
            f"{folder} was trained by a command, and only a server of its own can play it: "
            "give `rollbook evaluate` the command that starts one as --serve"
        )

    def serving_from(self, serve: str | None, server: dict[str, Any]) -> Settings | None:
        """Take `--serve`, with the options of its server."""
        if serve is None:
            return super().serving_from(serve, server)
        return Serving.parse({"serve": serve, **server})

    @contextmanager
    def playing(
        self, folder: Path, serving: Serving | None, device: str
    ) -> Iterator[Callable[[], Policy]]:
        """Start its server, and end it afterwards."""
        from rollbook.agents.command.running import served

        if serving is None:
            self.load(folder, device)
        is_whole = (folder / REGISTERED_CARD_FILE).exists()  # and not one of its `steps`
        card = read_card(folder if is_whole else folder.parents[1], ExternalCard)
        with served(folder, card.seed, card.config.options, serving) as policy:
            yield lambda: policy

    def training_cost(self, config: CommandConfig, datasets: int) -> Cost:
        """Allow for a large model."""
        return Cost(8000, 12 * 3600, 1e9)
