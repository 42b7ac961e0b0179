"""Play a policy that was trained elsewhere, as a protocol's script would."""

from collections.abc import Iterator, Mapping

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.core.protocol import Protocol
from rollbook.core.registry import PROTOCOLS
from rollbook.sim.evaluation.observations import Observations


def check_tasks(name: str, tasks: Mapping[str, object]) -> None:
    """Refuse tasks that a protocol has no rules for."""
    known = PROTOCOLS.get(name).tasks
    if others := [task for task in tasks if task not in known]:
        raise UsageError(
            f"the protocol {name} is for tasks such as {next(iter(known))}, not {others[0]}"
        )


class ScriptsObservations(Mapping[str, Array]):
    """The fields of a protocol, and then the simulator's own. Each is made when it is asked for."""

    def __init__(self, given: Observations, protocol: Protocol) -> None:
        self._given, self._fields, self._made = given, protocol.fields, dict[str, Array]()
        self.running = given.running
        self.to_send = tuple(protocol.fields)  # all that a server gets, unless it has a `map`

    def __getitem__(self, key: str) -> Array:
        if key in self._fields and key not in self._made:
            self._made[key] = self._fields[key](self._given)
        return self._made[key] if key in self._made else self._given[key]

    def __contains__(self, key: object) -> bool:
        return key in self._fields or key in self._given

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._fields, *self._given]))

    def __len__(self) -> int:
        return len({*self._fields, *self._given})
