"""List the files of a MuJoCo model. MuJoCo opens them in C, where Python does not see it."""

import html
import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

# MuJoCo's parser accepts XML that stricter ones refuse, so the attributes are found by pattern.
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_ATTRIBUTE = re.compile(r"""\b(file[a-z]*|(?:mesh|texture|asset)dir)\s*=\s*(["'])(.*?)\2""")
_INCLUDE = re.compile(r"""<(?:include|model)\b[^>]*?\bfile\s*=\s*(["'])(.*?)\1""")


def files_of_model(path: Path) -> set[Path]:
    """List an MJCF or URDF file with its includes, meshes, textures, height fields and skins."""
    if path.suffix in (".mjb", ".mjz", ".zip") or not path.is_file():
        return {path}
    return {path} | files_of_xml(path.read_text(errors="replace"), path.parent)


def files_of_xml(xml: str, folder: Path) -> set[Path]:
    """List the files that a model's text refers to. Relative names start from `folder`."""
    included: dict[Path, Path] = {}  # by their real paths, so that a cycle ends
    waiting, attributes = [(xml, folder)], []
    while waiting:
        text, place = waiting.pop()
        text = _COMMENT.sub("", text)
        attributes += [(key, html.unescape(value)) for key, _, value in _ATTRIBUTE.findall(text)]
        names = [html.unescape(name) for _, name in _INCLUDE.findall(text)]
        for file in sorted(_existing({folder, place}, [""], names)):
            if file.resolve() not in included:
                included[file.resolve()] = file
                waiting.append((file.read_text(errors="replace"), file.parent))
    roots = {folder, *(file.parent for file in included.values())}
    asset_folders = {"", *(value for key, value in attributes if key.endswith("dir"))}
    names = [value for key, value in attributes if key.startswith("file")]
    return {*included.values(), *_existing(roots, asset_folders, names)}


def files_of_spec(spec: Any) -> set[Path]:
    """List the assets of a `mujoco.MjSpec`, among which may be some that Python has added."""
    assets = [*spec.meshes, *spec.textures, *spec.hfields, *spec.skins]
    names = [asset.file for asset in assets] + [n for t in spec.textures for n in t.cubefiles]
    compiler = spec if hasattr(spec, "meshdir") else spec.compiler  # by MuJoCo's version
    return _existing([Path(spec.modelfiledir)], ["", compiler.meshdir, compiler.texturedir], names)


def _existing(roots: Iterable[Path], folders: Iterable[str], names: Iterable[str]) -> set[Path]:
    """Try each place where MuJoCo may look for a name. `strippath` and URDF keep its end alone."""
    places, found = [root / folder for root, folder in product(roots, folders)], set()
    for name in {name.replace("\\", "/") for name in names if name}:
        whole = {place / name for place in places if (place / name).is_file()}
        found |= whole or set(filter(Path.is_file, (place / Path(name).name for place in places)))
    return found
