"""How to talk to a policy server."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Settings, setting

ACTION, NESTING = "action", ":"
EVERY_STEP = "every_step"  # in a message: its client sends each step's, and wants no whole chunk
_COLUMNS = re.compile(r"(.+)\[(\d{0,9}):(\d{0,9})\]")


class ServerConfig(Settings):
    """How to talk to a policy server."""

    map: dict[str, str] = setting(
        {},
        "The server's key for each field to send, as in state=observation/state. With none, all "
        "fields are sent under their own names.",
    )
    wait: float = setting(60, "Seconds to wait for a server to start.", gt=0, le=86_400)
    timeout: float = setting(60, "Seconds to wait for each answer of a server.", gt=0, le=86_400)

    @property
    def observations(self) -> list[tuple[str, slice, list[str]]]:
        """Each mapped observation, the columns of it to send, and the keys that lead to it."""
        found = []
        for ours, theirs in self.map.items():
            part = _COLUMNS.fullmatch(ours)
            ends = (int(end) if end else None for end in part.groups()[1:]) if part else [None]
            found.append((part[1] if part else ours, slice(*ends), theirs.split(NESTING)))
        return [each for each in found if each[0] != ACTION]

    @property
    def action_key(self) -> str:
        """Where an answer has its actions."""
        return self.map.get(ACTION, "actions")

    @field_validator("map", mode="before")
    @classmethod
    def _read_pairs(cls, given: Any) -> Any:
        """Take the flag's form too: `ours=theirs`, several times or joined by commas."""
        if isinstance(given, Mapping) or not isinstance(given, list | tuple | str):
            return given
        text = given if isinstance(given, str) else ",".join(map(str, given))
        pairs = [each.strip().partition("=")[::2] for each in text.split(",") if each.strip()]
        if not all(map(all, pairs)):
            raise UsageError(f"expected such as state=observation/state, found {shorten(text)}")
        return dict(pairs)

    @field_validator("map")
    @classmethod
    def _check_apart(cls, pairs: dict[str, str]) -> dict[str, str]:
        keys = [f"{theirs}{NESTING}" for ours, theirs in pairs.items() if ours != ACTION]
        for key in keys:
            if sum(other.startswith(key) for other in keys) > 1:
                raise UsageError(f"two fields would be sent under {key[:-1]}")
        return pairs
