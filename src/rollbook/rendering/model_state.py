"""Snapshots of the parts of a MuJoCo model that show in a picture.

Domain randomisation writes into a model, or compiles a new one, at a reset or during an episode.
A frame may be drawn after the simulator has moved on, so its pose carries such a snapshot.

A snapshot has two parts. Its appearance is the small fields that MuJoCo reads anew for each frame:
colours, sizes, lights and lenses. Its assets are all that a renderer prepares once, such as
textures and meshes, so a change to those needs a new renderer.
"""

import copy
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.rendering.listing import PLANE, empty_depth

_APPEARANCE_PREFIXES = ("geom_", "site_", "light_", "cam_", "mat_", "tendon_")
_ASSET_PREFIXES = ("tex_", "mesh_", "hfield_", "skin_", "flex_", "mat_tex", "name_")
_ASSET_FIELDS = (
    *("geom_type", "geom_dataid", "geom_bodyid", "geom_contype", "geom_conaffinity"),
    *("body_parentid", "body_rootid", "body_weldid", "body_mocapid"),
    *("site_bodyid", "cam_bodyid", "cam_mode"),
)
# Large, and only for collisions.
_UNSEEN_PREFIXES = ("mesh_poly", "mesh_graph", "mesh_bvh", "mesh_oct")
_SETTING_GROUPS = ("global_", "quality", "map", "scale", "rgba")
_BUFFER_SIZE = ("offwidth", "offheight")  # an environment's own render() changes these
_HEADLIGHT = ("ambient", "diffuse", "specular", "active")

_Setting = tuple[Any, str]  # a struct within a model, and one of its fields


class AssetState(NamedTuple):
    """Equal for all models that one renderer can draw."""

    layout: tuple[Any, ...]  # names, shapes, and the planes, whose grids follow their size
    settings: bytes  # of `vis` and `stat`
    arrays: tuple[Any, ...]  # bytes, or views of a model whose assets never change


class ModelState(NamedTuple):
    """A model at one moment."""

    source: mujoco.MjModel  # the simulator's own, which may have changed since
    assets: AssetState
    appearance: bytes
    empty_depth: float  # of a pixel that shows nothing
    new_bytes: int  # the memory that it holds beyond the snapshot before it


class ModelFields:
    """Reads snapshots from one model, or writes them into it."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self._last: ModelState | None = None
        assets, appearance = ([getattr(model, name) for name in names] for names in _field_names())
        self._assets: list[Array] = [array for array in assets if isinstance(array, np.ndarray)]
        self._appearance: list[Array] = [
            array for array in appearance if isinstance(array, np.ndarray)
        ]
        self._appearance.append(model.opt.gravity)  # a slack tendon hangs by it
        shapes = tuple(array.shape for array in (*self._assets, *self._appearance))
        self._structure = (bytes(model.names), model.nq, shapes)
        self._headlight = [(model.vis.headlight, name) for name in _HEADLIGHT]
        self._settings = [(model.stat, "extent"), (model.stat, "center")] + [
            (group, name)
            for group in (getattr(model.vis, group_name) for group_name in _SETTING_GROUPS)
            for name in dir(group)
            if not name.startswith("_") and name not in _BUFFER_SIZE
        ]

    def read(self, *, has_fixed_assets: bool = False) -> ModelState:
        """Take a snapshot. It shares what has not changed with the one before it.

        With `has_fixed_assets`, textures and meshes are neither copied nor compared.
        """
        model, last = self.model, self._last
        known: tuple[Any, ...] = last.assets.arrays if last else (None,) * len(self._assets)
        if has_fixed_assets:
            arrays = known if last else tuple(live.ravel().view("B").data for live in self._assets)
        else:  # `startswith` compares with an array's memory, without copying it
            arrays = tuple(
                old if old is not None and old.startswith(live.data) else live.tobytes()
                for old, live in zip(known, self._assets, strict=True)
            )
        is_plane = model.geom_type == PLANE
        planes = model.geom_size[is_plane].tobytes(), model.geom_matid[is_plane].tobytes()
        assets = AssetState((self._structure, planes), _packed(self._settings), arrays)
        appearance = b"".join(
            [*(array.data for array in self._appearance), _packed(self._headlight)]
        )
        new_bytes = sum(len(new) for old, new in zip(known, arrays, strict=True) if new is not old)
        if last and last.appearance == appearance:
            appearance = last.appearance
        else:
            new_bytes += len(appearance) + (0 if last else model.nbuffer)
        self._last = ModelState(model, assets, appearance, float(empty_depth(model)), new_bytes)
        return self._last

    def write_appearance(self, appearance: bytes) -> None:
        """Give the model the appearance of a snapshot that has the same assets."""
        start = 0
        for array in self._appearance:
            _fill(array, appearance, start)
            start += array.nbytes
        _unpack(appearance[start:], self._headlight)

    def write(self, state: ModelState) -> None:
        """Make a copy of a snapshot's source as that was at the time."""
        for array, content in zip(self._assets, state.assets.arrays, strict=True):
            _fill(array, content, 0)
        _unpack(state.assets.settings, self._settings)
        self.write_appearance(state.appearance)


def restored(state: ModelState) -> mujoco.MjModel:
    """Make a model of one's own that looks as the snapshot says."""
    model = copy.copy(state.source)
    ModelFields(model).write(state)
    return model


@functools.cache
def _field_names() -> tuple[list[str], list[str]]:
    """Name the assets and the appearance. Prefixes also find the fields of later versions."""
    names = [name for name in dir(mujoco.MjModel) if not name.startswith(_UNSEEN_PREFIXES)]
    assets = [name for name in names if name.startswith(_ASSET_PREFIXES) or name in _ASSET_FIELDS]
    return assets, [n for n in names if n.startswith(_APPEARANCE_PREFIXES) and n not in assets]


def _fill(array: Array, content: bytes, start: int) -> None:
    array[...] = np.frombuffer(content, array.dtype, array.size, start).reshape(array.shape)


def _packed(settings: Iterable[_Setting]) -> bytes:
    numbers: list[float] = []
    for struct, name in settings:
        value = getattr(struct, name)
        numbers += value.tolist() if isinstance(value, np.ndarray) else [value]
    return np.array(numbers, float).tobytes()


def _unpack(packed: bytes, settings: Iterable[_Setting]) -> None:
    numbers = iter(np.frombuffer(packed).tolist())
    for struct, name in settings:
        if isinstance(value := getattr(struct, name), np.ndarray):
            value[:] = [next(numbers) for _ in value]
        else:
            setattr(struct, name, type(value)(next(numbers)))
