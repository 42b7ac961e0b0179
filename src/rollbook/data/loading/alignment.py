"""Crop and resize depth, segmentation and intrinsics as the loader does their camera's picture."""

from collections.abc import Sequence
from typing import NamedTuple

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array
from rollbook.core.names import Aliased
from rollbook.data import pictures
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.loading.resize import crop_box


class _Link(NamedTuple):
    camera: int  # its position among the loader's cameras
    size: pictures.Size  # as stored, of the picture or map that the field describes


class Alignment:
    """Knows which depth, segmentation and intrinsics belong to each loaded camera."""

    def __init__(self, dataset: Dataset, cameras: Sequence[str], config: LoaderConfig) -> None:
        """`cameras` are the dataset's names for those of `config`."""
        self._features, self._cameras = Aliased(dataset.features, dataset.aliases), list(cameras)
        self._config = config
        self._links: dict[str, _Link | None] = {}

    def follow(self, key: str, window: Array, places: Array) -> Array:
        """Crop and resize a field's window, (S, ...), like its camera. `places`: (cameras, 2)."""
        if key not in self._links:
            self._links[key] = self._link(self._features.true_name(key) or key, window.shape[1:])
        if (link := self._links[key]) is None:
            return window
        corner, kept = crop_box(
            link.size, self._config.random_crop_factor or 1, places[link.camera]
        )
        size = self._config.size or link.size
        if pictures.is_intrinsics(key, window.shape[1:]):
            return pictures.resize_intrinsics(window, kept, size, corner)
        return pictures.resize_maps(window, size, corner, kept)

    def _link(self, name: str, shape: tuple[int, ...]) -> _Link | None:
        features = self._features
        colours = {other: f for other, f in features.items() if f.kind == "image"}
        maps = {other: f for other, f in features.items() if pictures.is_map(f)}
        described: str | None = name if name in maps else None
        if pictures.is_intrinsics(name, shape):
            described = pictures.camera_field_of(name, features, colours | maps)
        if described is None:
            return None
        camera = (
            described
            if described in colours
            else pictures.camera_field_of(described, features, colours)
        )
        if camera not in self._cameras:
            return None
        return _Link(self._cameras.index(camera), pictures.image_size(features[described].shape))
