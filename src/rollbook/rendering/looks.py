"""One episode's changes of colours, textures, lights and cameras. The physics never sees them."""

import colorsys
import re
from typing import NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.seeding import generator
from rollbook.rendering.config import Look
from rollbook.rendering.listing import GEOM, GOAL_NAME, SceneArrays
from rollbook.rendering.viewpoint import Viewpoint

# Degrees of hue. They overlap, so that a named colour is kept in doubt. Wood lies above red.
_HUES = {
    "red": (-30, 15), "orange": (10, 50), "brown": (5, 55), "yellow": (35, 75), "green": (65, 175),
    "cyan": (160, 205), "blue": (175, 270), "purple": (250, 325), "pink": (-65, 10),
}  # fmt: skip
_VALUES = {"black": (0, 0.35), "grey": (0.15, 0.85), "white": (0.7, 1)}
_OTHER_WORDS = {
    "gray": "grey",
    "silver": "grey",
    "violet": "purple",
    "magenta": "purple",
    "gold": "yellow",
}
_UNSET = (0.5, 0.5, 0.5, 1)  # a geom's rgba that leaves the colour to its material
_RGB = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
_MOST_REDRAWS = 20


class LookContext(NamedTuple):
    """What a look must know of an episode."""

    seed: int = 0
    words: str = ""  # its task's instructions
    appearance: bytes = b""  # of a model that changes, since a look starts from its colours


class Variation:
    """One episode's random draw of a look.

    Sites keep their colours, and so do goals and anything whose colour the instructions name.
    """

    def __init__(self, model: mujoco.MjModel, look: Look, context: LookContext) -> None:
        self._look, self._names = look, ("look", look.seed, context.seed)
        named = {
            _OTHER_WORDS.get(word, word) for word in re.findall("[a-z]+", context.words.lower())
        }
        self._model, self._materials = model, model.geom_matid.copy()
        textures = np.append(model.mat_texid[:, _RGB], -1)  # so that no material has none
        is_set = (model.geom_rgba != _UNSET).any(axis=1) | (self._materials < 0)
        shared = np.append(model.mat_rgba, [_UNSET], axis=0)[self._materials]
        self._colours = np.where(is_set[:, None], model.geom_rgba, shared)[:, :3]
        means = np.array(
            [*(_mean_colour(model, texture) for texture in range(model.ntex)), np.ones(3)]
        )
        kinds, listed = np.append(model.tex_type, -1)[textures], _kept_geoms(model, look)
        for geom, (body, material) in enumerate(
            zip(model.geom_bodyid, model.geom_matid, strict=True)
        ):
            is_goal = GOAL_NAME.search(f"{model.geom(geom).name} {model.body(body).name}")
            if (
                is_goal
                or geom in listed
                or named & _colour_names(self._colours[geom] * means[textures[material]])
            ):
                continue
            # A body changes as one. The world's geoms are a floor, a wall, a table.
            rng = generator(*self._names, "body", int(body) or -1 - geom)
            if rng.random() < look.textures and kinds[material] >= 0:
                is_other = (textures != textures[material]) & (kinds == kinds[material])
                others = np.flatnonzero(is_other if is_other.any() else textures >= 0)
                self._materials[geom] = others[int(rng.random() * len(others))]
            for _ in range(_MOST_REDRAWS):  # nothing else should take on a colour that is named
                colour = self._colours[geom] + look.colours * (rng.random(3) - self._colours[geom])
                if not named & _colour_names(colour * means[textures[self._materials[geom]]]):
                    break
            self._colours[geom] = colour
        rng = generator(*self._names, "lights")
        self._brightness = 2 ** (look.lights * rng.uniform(-1, 1, 1 + model.nlight))
        self._tilts = look.lights * rng.uniform(-0.5, 0.5, (model.nlight, 3))

    def turn_lights(self, data: mujoco.MjData) -> None:
        """Tilt the lights, before the scene is listed."""
        if self._look.lights:
            data.light_xdir += self._tilts
            data.light_xdir /= np.linalg.norm(data.light_xdir, axis=1, keepdims=True)

    def paint(self, memory: SceneArrays) -> None:
        """Apply the colours, textures and brightness to a listed scene."""
        geoms, lights = memory.geoms, memory.lights
        is_geom = geoms["objtype"] == GEOM
        geoms["rgba"][is_geom, :3] = self._colours[geoms["objid"][is_geom]]
        geoms["matid"][is_geom] = self._materials[geoms["objid"][is_geom]]
        if "texid" in (geoms.dtype.names or ()):  # later versions list a material's texture too
            materials = geoms["matid"][is_textured := is_geom & (geoms["matid"] >= 0)]
            geoms["texid"][is_textured] = self._model.mat_texid[materials, _RGB]
            geoms["texuniform"][is_textured] = self._model.mat_texuniform[materials]
            geoms["texrepeat"][is_textured] = self._model.mat_texrepeat[materials]
        lights["colours"] *= self._brightness[: len(lights), None, None]

    def moved(self, camera: str, viewpoint: Viewpoint) -> Viewpoint:
        """Shift and turn a camera, as if it had been mounted a little differently."""
        shift, turn = generator(*self._names, "camera", camera).uniform(-1, 1, (2, 3))
        rotation, matrix = np.array([1.0, 0, 0, 0]), np.empty(9)
        mujoco.mju_quatIntegrate(rotation, turn, np.radians(self._look.camera_degrees))
        mujoco.mju_quat2Mat(matrix, rotation)
        eye = viewpoint.eye + self._look.camera * shift @ viewpoint.axes
        return viewpoint._replace(eye=eye, axes=matrix.reshape(3, 3) @ viewpoint.axes)


def _colour_names(colour: Array) -> set[str]:
    """Give every name that somebody might call this colour by."""
    hue, saturation, value = colorsys.rgb_to_hsv(*colour)
    hued = {word for word, (low, high) in _HUES.items() if (360 * hue - low) % 360 <= high - low}
    plain = {word for word, (low, high) in _VALUES.items() if low <= value <= high}
    return (hued if saturation > 0.2 else set()) | (plain if saturation * value < 0.25 else set())


def _mean_colour(model: mujoco.MjModel, texture: int) -> Array:
    channels, start = model.tex_nchannel[texture], model.tex_adr[texture]
    count = model.tex_width[texture] * model.tex_height[texture]
    texels = model.tex_data[start : start + count * channels].reshape(count, channels)
    return np.resize(texels[:: count // 1000 | 1].mean(axis=0) / 255, 3)


def _kept_geoms(model: mujoco.MjModel, look: Look) -> set[int]:
    """Give the geoms that `keep` names, or that belong to a body that it names."""
    if not look.keep:
        return set()
    found: dict[str, set[int]] = {}
    for geom, body in enumerate(model.geom_bodyid):
        found.setdefault(model.geom(geom).name, set()).add(geom)
        while body:
            found.setdefault(model.body(body).name, set()).add(geom)
            body = model.body_parentid[body]
    if not found.keys() & set(look.keep):  # a suite's tasks each have only some
        raise UsageError(f"keep: {unknown_name('body or geom', look.keep[0], filter(None, found))}")
    return {geom for name in look.keep for geom in found.get(name, ())}
