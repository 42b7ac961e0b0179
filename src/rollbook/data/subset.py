"""Some episodes and cameras of a dataset, as a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode, Frames
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.names import Aliased


class Subset(Dataset):
    """A view of `whole`. Nothing is copied, and exports can still reuse compressed images."""

    def __init__(
        self, whole: Dataset, indices: Sequence[int], cameras: Sequence[str] | None = None
    ) -> None:
        self.whole: Any = whole
        self.indices = indices
        for name in ("format", "name", "task", "fps", "robot_type", "metadata", "aliases"):
            setattr(self, name, getattr(whole, name))
        self.cameras = (
            whole.cameras
            if cameras is None
            else tuple(camera_of(whole, camera) for camera in cameras)
        )
        gone = {whole.features[name].camera for name in whole.cameras if name not in self.cameras}
        gone -= {None, *(whole.features[name].camera for name in self.cameras)}
        others = {
            k: feature
            for k, feature in whole.features.items()
            if feature.kind != "image" and feature.camera not in gone
        }
        self.features = Aliased(others | {n: whole.features[n] for n in self.cameras}, self.aliases)
        self.left_out, self.is_collected = whole.losses, whole.is_collected
        self.splits = whole.splits and [whole.splits[index] for index in indices]

    def __len__(self) -> int:
        return len(self.indices)

    def __getattr__(self, name: str) -> Any:
        if name not in ("path", "video_info"):
            raise AttributeError(name)
        return getattr(self.whole, name)

    def encoding(self, camera: str) -> Any:
        """Name the compression of a camera in the whole dataset."""
        return self.whole.encoding(camera)

    def clip(self, index: int, name: str) -> Any:
        """Give the place of an episode's pictures in a video."""
        return self.whole.clip(self.indices[index], name)

    def stored_pictures(self, index: int, camera: str) -> object:
        """Name an episode's pictures as the whole dataset does."""
        return self.whole.stored_pictures(self.indices[index], camera)

    def images(self, index: int, camera: str, *rows: slice) -> Any:
        """Give an episode's pictures, or some `rows` of them, as they are stored."""
        return self.whole.images(self.indices[index], camera, *rows)

    def _record(self, index: int) -> Episode:
        record: Episode = self.whole.lazy_episode(self.indices[index], cameras=())
        kept = {name: rows for name, rows in record.observations.items() if name in self.features}
        return replace(record, observations=Aliased(kept, self.aliases))

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        frames: Frames = self.whole.frames(self.indices[index], camera, rows.start, rows.stop)
        return frames


def camera_of(dataset: Dataset, wanted: str) -> str:
    """Find a camera by its name in the dataset, or by the name that it was drawn under."""
    known = Aliased(dict.fromkeys(dataset.cameras), dataset.aliases)
    drawn = {dataset.features[camera].camera: camera for camera in dataset.cameras}
    if name := known.true_name(wanted) or known.true_name(f"rgb_{wanted}") or drawn.get(wanted):
        return name
    raise UsageError(f"{dataset.path}: {unknown_name('camera', wanted, dataset.cameras)}")
