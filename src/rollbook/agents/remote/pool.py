"""A policy for each connection to a server, since a policy remembers its episode."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from rollbook.agents.cards import agent_of
from rollbook.agents.loading import load_policy
from rollbook.core.display import in_bytes
from rollbook.core.errors import RollbookError
from rollbook.core.machine import usable_memory_mb
from rollbook.core.policy import Policy
from rollbook.core.registry import AGENTS


class PolicyPool:
    """Lends policies, to one thread at a time, and reuses those that come back.

    Built-in policies share one set of weights. A plugin's policy may keep its episode anywhere, so
    each is loaded separately, for as long as there is memory to spare.
    """

    def __init__(self, checkpoint: Path, device: str) -> None:
        self._checkpoint, self._device = checkpoint, device
        self._is_plugin = bool(AGENTS.source_of(agent_of(checkpoint).kind))
        self._bytes_each = 0
        self.first = self._load()  # a built-in one is only ever copied, and so stays unused
        self._idle = [self.first] if self._is_plugin else []

    def take(self) -> Policy:
        """Give a policy that no other connection has."""
        if self._idle:
            return self._idle.pop()
        if not self._is_plugin:
            return copy.deepcopy(self.first, {id(each): each for each in _constants(self.first)})
        below_limit = usable_memory_mb() * 10**6 - psutil.Process().memory_info().rss
        if (free := min(psutil.virtual_memory().available, below_limit)) < 2 * self._bytes_each:
            raise RollbookError(
                f"each open connection loads a policy of {in_bytes(self._bytes_each)}, and only "
                f"{in_bytes(free)} of memory is free; play fewer episodes at once"
            )
        return self._load()

    def give_back(self, policy: Policy) -> None:
        """Keep a policy for the next connection."""
        self._idle.append(policy)

    def _load(self) -> Policy:
        before = psutil.Process().memory_info().rss
        policy = load_policy(self._checkpoint, self._device)
        self._bytes_each = psutil.Process().memory_info().rss - before
        return policy


def _constants(policy: Any) -> Iterator[Any]:
    """Yield the large parts of a built-in policy, which no episode changes."""
    import torch

    for part in getattr(policy, "__dict__", {}).values():
        package = type(part).__module__.partition(".")[0]
        if (
            isinstance(part, torch.nn.Module | torch.Tensor | BaseModel)
            or package == "transformers"
        ):
            yield part
        elif package == "rollbook":  # such as a text encoder, or a policy that this one wraps
            yield from _constants(part)
