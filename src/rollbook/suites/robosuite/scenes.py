"""Turn a model's XML into MuJoCo models, without compiling its meshes for each episode.

Compiling takes half a second or more, nearly all of it for meshes and textures, and each episode
has its own XML. Those of one task differ only in numbers, such as a cube's size. So scenes with the
same `layout` share one model, into which `Scene.write_to` puts a scene's own numbers. That model is
for the physics alone: it has no textures, and a small sphere for each mesh that is only seen.
"""

import hashlib
import xml.etree.ElementTree as ET
from collections.abc import Collection
from pathlib import Path

import mujoco
import numpy as np

from rollbook.suites.robosuite import compiling, mjcf

# The attributes in which the scenes of one layout may differ: in any body, and in a body without a
# mesh that has weight or collides. Then the fields of MjModel that follow from those.
_FREE = {
    "body": ("pos", "quat"),
    "camera": ("pos", "quat"),
    "geom": ("rgba",),
    "site": ("rgba", "size"),
}
_FREE_WITHOUT_MESH = {
    "geom": ("rgba", "size", "pos", "quat", "mass", "density", "friction"),
    "site": ("rgba", "size", "pos", "quat"),
    "inertial": ("pos", "quat", "mass", "diaginertia"),
}
_FIELDS = (
    *("body_pos", "body_quat", "cam_pos", "cam_quat", "geom_rgba", "site_rgba", "site_size"),
    *("qpos0", "qpos_spring"),
)
_FIELDS_WITHOUT_MESH = {
    "body": ("ipos", "iquat", "mass", "inertia", "sameframe"),
    "geom": ("size", "pos", "quat", "friction", "rbound", "aabb", "sameframe"),
    "site": ("pos", "quat", "sameframe"),
}
_TREE_FIELDS = ("bvh_aabb", "bvh_child", "bvh_nodeid", "bvh_depth")  # of bounding volumes


class Scene:
    """One episode's model."""

    def __init__(self, xml: str, asset_folders: tuple[Path, ...]) -> None:
        self._root = root = mjcf.parse(xml, asset_folders)
        self._only_seen = _only_seen(root)
        # Default classes could make any geom a mesh, so a model that has them shares nothing.
        self._shares = root.find("default//geom") is None
        meshes = [geom for geom in root.iter("geom") if "mesh" in geom.attrib]
        self._numbers = self._compiled_without(meshes, is_simulated=False) if self._shares else None
        self.layout = hashlib.sha256(repr(self._fixed_parts()).encode()).hexdigest()

    def compile_physics(self) -> mujoco.MjModel:
        """Compile the model that all scenes of this layout can be simulated in."""
        return self._compiled_without(self._only_seen) if self._shares else self.compile_whole()

    def compile_whole(self) -> mujoco.MjModel:
        """Compile the model as it is."""
        return compiling.compile_model(self.whole())

    def whole(self) -> ET.Element:
        """Give the model with all its meshes and textures."""
        root = _copied(self._root)
        solid = {g.get("mesh") for g in self._root.iter("geom") if g not in self._only_seen}
        for mesh in root.iterfind("asset/mesh") if self._shares else ():
            if _name_of(mesh) not in solid:  # MuJoCo refuses a flat mesh, as Sawyer's screen is
                mesh.set("inertia", "shell")
        _share_textures(root)
        return root

    def write_to(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        """Make a model of this layout equal to `compile_physics()`. This overwrites `data`."""
        if (own := self._numbers) is None:
            mujoco.mj_copyModel(model, self.compile_whole())
            return
        for name in _FIELDS:
            getattr(model, name)[:] = getattr(own, name)
        is_free = np.ones(model.nbody, bool)
        is_free[model.geom_bodyid[model.geom_dataid >= 0]] = False
        for kind, names in _FIELDS_WITHOUT_MESH.items():
            rows = is_free if kind == "body" else is_free[getattr(model, f"{kind}_bodyid")]
            for name in names:
                getattr(model, f"{kind}_{name}")[rows] = getattr(own, f"{kind}_{name}")[rows]
        counts = own.body_bvhnum[is_free]
        within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        target, source = (m.body_bvhadr[is_free].repeat(counts) + within for m in (model, own))
        for name in _TREE_FIELDS:
            getattr(model, name)[target] = getattr(own, name)[source]
        mujoco.mj_setConst(model, data)
        for name in (name for stated in self._root.iter("statistic") for name in stated.attrib):
            setattr(model.stat, name, getattr(own.stat, name))

    def _compiled_without(
        self, meshes: Collection[ET.Element], *, is_simulated: bool = True
    ) -> mujoco.MjModel:
        """Compile without textures, and with spheres in place of some mesh geoms."""
        root = _copied(self._root)
        for original, geom in zip(self._root.iter("geom"), root.iter("geom"), strict=True):
            if original in meshes:
                del geom.attrib["mesh"]
                geom.attrib |= {"type": "sphere", "size": "0.01"}
        for element in root.iter():
            element.attrib.pop("material", None)
        used = {geom.get("mesh") for geom in root.iter("geom")} - {None}
        for assets in root.iter("asset"):
            assets[:] = [
                asset
                for asset in assets
                if asset.tag == "hfield" or (asset.tag == "mesh" and _name_of(asset) in used)
            ]
        if not is_simulated:  # then it needs no room for thousands of contacts
            root[:] = [section for section in root if section.tag != "size"]
        return compiling.compile_model(root)

    def _fixed_parts(self) -> list[object]:
        """List all that scenes of one layout have in common."""
        if self._numbers is None:
            return [ET.tostring(self._root)]
        parts: list[object] = [self._numbers.body_simple.data.hex(), self._root.attrib]
        for parent in self._root.iter():
            has_mesh = any("mesh" in c.attrib and c not in self._only_seen for c in parent)
            is_body = parent.tag in ("body", "worldbody")
            free = _FREE | _FREE_WITHOUT_MESH if is_body and not has_mesh else _FREE
            for child in parent:
                names = (_FREE if "mesh" in child.attrib else free).get(child.tag, ())
                fixed = [pair for pair in child.attrib.items() if pair[0] not in names]
                parts.append((child.tag, len(child), fixed))
        return parts


def _copied(element: ET.Element) -> ET.Element:
    """Copy a tree without its white space, twice as fast as `deepcopy`."""
    twin = ET.Element(element.tag, element.attrib)
    twin.extend([_copied(child) for child in element])
    return twin


def _only_seen(root: ET.Element) -> set[ET.Element]:
    """Find the mesh geoms that neither collide nor add to their body's mass."""
    compiler = {key: value for c in root.iter("compiler") for key, value in c.attrib.items()}
    weighed = compiler.get("inertiagrouprange", "0 5").split()
    paired = {name for pair in root.iterfind("contact/pair") for name in pair.attrib.values()}
    found = set()
    for body in (*root.iter("body"), *root.iter("worldbody")):
        has_own_mass = body.tag == "worldbody" or (
            body.find("inertial") is not None and compiler.get("inertiafromgeom") != "true"
        )
        for geom in body.iterfind("geom[@mesh][@contype='0'][@conaffinity='0']"):
            is_weighed = (
                min(weighed, default="") <= geom.get("group", "0") <= max(weighed, default="")
            )
            if (has_own_mass or not is_weighed) and geom.get("name") not in paired:
                found.add(geom)
    return found


def _share_textures(root: ET.Element) -> None:
    """Keep one of equal textures. Each of two plates brings its own, of up to 50 MB."""
    firsts: dict[str, str] = {}
    renamed = {}
    for assets in root.iter("asset"):
        for texture in assets.findall("texture[@name][@file]"):
            name, rest = texture.attrib["name"], sorted((texture.attrib | {"name": ""}).items())
            if (first := firsts.setdefault(repr(rest), name)) != name:
                renamed[name] = first
                assets.remove(texture)
    for user in root.iterfind(".//*[@texture]"):
        user.set("texture", renamed.get(user.attrib["texture"], user.attrib["texture"]))


def _name_of(mesh: ET.Element) -> str:
    return mesh.get("name") or Path(mesh.get("file", "")).stem
