"""An agent that was trained elsewhere, and is served at an address."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn, Self

from pydantic import Field, model_validator

from rollbook.agents.contract import Training
from rollbook.agents.external import ExternalAgent, ExternalConfig, ExternalEntry
from rollbook.agents.remote.config import ServerConfig
from rollbook.agents.steps import selects
from rollbook.core.errors import UsageError
from rollbook.core.needs import Cost
from rollbook.core.policy import Policy
from rollbook.core.settings import Settings

_THIS_RUN = "ROLLBOOK_UNNAMED_REVISION"  # a variable, so that all jobs of a run have one value
_UNNAMED, _REVISION_FILE = "unnamed-", "revision.txt"


class Address(ServerConfig):
    """Where the server is, and how to talk to it."""

    url: str = Field(pattern="^wss?://")
    wait: float = Field(default=60, gt=0, le=86_400, exclude=True)
    timeout: float = Field(default=60, gt=0, le=86_400, exclude=True)


class ServedConfig(ExternalConfig):
    """What is known of the weights behind an address."""

    revision: str | None = None  # the user's name for them. Without one, they may be new each time


class ServerEntry(ServedConfig, Address, ExternalEntry):
    """An entry with `kind: server`. `data.from` may name the datasets that it was trained on."""

    @property
    def serving(self) -> Address:
        """Where the server is."""
        return self.part(Address)

    @property
    def needs_data(self) -> bool:
        """A server is trained already, so it takes no data unasked."""
        return False

    @property
    def is_never_current(self) -> bool:
        """Without a `revision`, every run scores it again."""
        return self.revision is None

    def training(self, config: type[Settings]) -> Settings:
        """Give weights without a `revision` a new one in each run, as rollbook cannot see them."""
        unnamed = os.environ.setdefault(_THIS_RUN, _UNNAMED + secrets.token_hex(8))
        return self.part(config).model_copy(update={"revision": self.revision or unnamed})

    @model_validator(mode="after")
    def _check_is_not_trained(self) -> Self:
        if self.dagger or self.init or selects(self):
            raise UsageError(
                "a server is trained elsewhere, so it takes no `dagger`, `init` or `select`"
            )
        if not (self.tasks or self.data.inputs):
            raise UsageError("name the `tasks` to score the server on")
        return self


class ServerAgent(ExternalAgent):
    """A policy that is served elsewhere."""

    config, entry = ServedConfig, ServerEntry
    is_elsewhere, saves_steps_unasked = True, False

    def train(self, training: Training) -> dict[str, Any]:
        """Write a card of its training data: that which is named, or which the server tells of."""
        from rollbook.agents.remote.client import RemotePolicy
        from rollbook.agents.training_data import describe, training_components

        seen = describe(training_components(training.inputs, training.mix))
        with closing(RemotePolicy(training.serving.url, training.serving)) as policy:
            if card := policy.card:  # `rollbook serve` undoes its transforms itself
                seen |= (
                    {"preparations": {}} if training.inputs else card.model_dump(exclude={"seed"})
                )
        self.write_card(training, seen)
        # Its revision must be among its bytes, or an old score would be taken over.
        (training.out / _REVISION_FILE).write_text(training.config.revision, encoding="utf-8")
        return {"tasks": list(filter(None, seen["tasks"])), "episodes": len(seen["trained_on"])}

    def load(self, folder: Path, device: str) -> NoReturn:
        """Refuse, since the weights are not here."""
        raise UsageError(f"{folder} stands for a policy server; name its address, ws://HOST:PORT")

    @contextmanager
    def playing(
        self, folder: Path, serving: Address | None, device: str
    ) -> Iterator[Callable[[], Policy]]:
        """Connect to the server."""
        from rollbook.agents.remote.client import Connections

        if serving is None:
            self.load(folder, device)
        with Connections(serving.url, serving) as make_policy:
            yield make_policy

    def server_of(self, checkpoint: Path, serving: Address) -> object:
        """Give its address and its `revision`, unless rollbook has made that up for this run."""
        revision = (checkpoint / _REVISION_FILE).read_text(encoding="utf-8")
        return [serving.model_dump(), None if revision.startswith(_UNNAMED) else revision]

    def training_cost(self, config: Any, datasets: int) -> Cost:
        """Allow for reading the named datasets, and for waiting for the server."""
        return Cost(500, 600, 1e6)
