"""What a policy is shown of a batch of simulators."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rollbook.core.episode import Array, Frames
from rollbook.envs.metaworld.pose import PoseReader
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.renderer import make_renderer, orient


class Cameras:
    """Takes pictures of simulators of one task, as the render stage would."""

    def __init__(self, simulators: Sequence[Simulator], view: RenderConfig) -> None:
        self.view = view
        self._readers = [PoseReader(simulator, view.goal_marker) for simulator in simulators]
        self._renderer = make_renderer(simulators[0].model, view)
        shape = (len(simulators), *view.size, 3)
        self._frames = {camera: np.zeros(shape, np.uint8) for camera in view.cameras}

    def take(self, rows: Sequence[int]) -> dict[str, Frames]:
        """Give each camera's frames, (B, H, W, 3). Only those in `rows` are new."""
        drawn = self._renderer.draw([self._readers[row].read() for row in rows])
        for camera, raw in drawn.items():
            self._frames[camera][rows] = orient(raw, camera, self.view.orientation)
        return {camera: frames.copy() for camera, frames in self._frames.items()}

    def close(self) -> None:
        """Free the renderer."""
        self._renderer.close()


class Observations(Mapping[str, Array]):
    """One step's observations. A policy that acts from a stored chunk pays for no picture."""

    def __init__(
        self, known: dict[str, Array], cameras: Cameras | None, running: Sequence[int]
    ) -> None:
        self._known, self._cameras, self._running = known, cameras, running
        self._keys = (*known, *(cameras.view.cameras if cameras else ()))
        self.is_past = False

    def __getitem__(self, key: str) -> Array:
        if self._cameras and key in self._keys and key not in self._known:
            if self.is_past:
                raise RuntimeError(f"the simulator has moved on; ask for {key} within `act`")
            count = len(self._known["state"])
            self._known |= {k: v[:count] for k, v in self._cameras.take(self._running).items()}
        return self._known[key]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
