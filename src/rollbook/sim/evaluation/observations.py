"""What a policy is shown of a batch of simulators."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.task import Simulator
from rollbook.rendering.config import RenderConfig
from rollbook.sim.cameras import Cameras, rendered_fields, resolve_cameras


class Pictures:
    """The latest frames of a batch of simulators. The renderer starts with the first."""

    def __init__(self, simulators: Sequence[Simulator], view: RenderConfig) -> None:
        self._simulators, self.view = simulators, resolve_cameras(simulators[0], view)
        self.fields = rendered_fields(self.view, simulators[0])
        self.episodes: Sequence[tuple[int, str]] = ()  # each row's seed and instruction
        self._cameras: Cameras | None = None
        self._latest = {
            name: np.zeros((len(simulators), *feature.shape), feature.dtype)
            for name, feature in self.fields.items()
        }

    def take(self, rows: Sequence[int]) -> dict[str, Array]:
        """Give each of `fields`, (B, ...). Only those in `rows` are new."""
        first, count = self._simulators[0], len(self._simulators)
        cameras = self._cameras = self._cameras or Cameras(first, self.view, episodes=count)
        shots = [cameras.shoot(self._simulators[row], *self.episodes[row]) for row in rows]
        for name, drawn in cameras.draw(shots).items():
            self._latest[name][rows] = drawn
        return {name: array.copy() for name, array in self._latest.items()}

    @property
    def were_taken(self) -> bool:
        """Whether the policy has asked for any."""
        return self._cameras is not None

    def close(self) -> None:
        """Free the renderer."""
        if self._cameras:
            self._cameras.close()


class Observations(Mapping[str, Array]):
    """One step's observations. A policy that acts from a stored chunk pays for no picture."""

    def __init__(
        self, known: dict[str, Array], pictures: Pictures | None, running: Sequence[int]
    ) -> None:
        self._known, self._pictures, self.running = known, pictures, running
        self._keys = (*known, *(pictures.fields if pictures else ()))
        self.is_past = False

    def __getitem__(self, key: str) -> Array:
        if self._pictures and key in self._keys and key not in self._known:
            if self.is_past:
                raise RuntimeError(f"the simulator has moved on; ask for {key} within `act`")
            count = len(self._known["instruction"])
            self._known |= {k: v[:count] for k, v in self._pictures.take(self.running).items()}
        return self._known[key]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
