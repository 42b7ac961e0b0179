"""Read a model's XML as data, and find its assets on this machine."""

import functools
import posixpath
import xml.etree.ElementTree as ET
from pathlib import Path

from rollbook.core.errors import DataError, shorten

MAX_CHARACTERS = 2**22
MAX_DEPTH = 200
MAX_TEXTURE_PIXELS = 2**26  # of all those that MuJoCo generates
# These load code or other files, or multiply a few bytes into any number of bodies.
_REFUSED = (
    *("extension", "plugin", "include", "model", "attach"),
    *("replicate", "composite", "flexcomp"),
)


def parse(xml: str, asset_folders: tuple[Path, ...]) -> ET.Element:
    """Give the model's elements, with each file replaced by its own in one of `asset_folders`."""
    if len(xml) > MAX_CHARACTERS:
        raise DataError(f"the model's XML has more than {MAX_CHARACTERS:,} characters")
    if "<!DOCTYPE" in xml:
        raise DataError("the model's XML has a DOCTYPE, which no MuJoCo model needs")
    try:
        root = ET.fromstring(xml)
    except (ET.ParseError, ValueError) as error:
        raise DataError(f"the model is not XML ({error}): {shorten(xml)}") from None
    if root.tag != "mujoco" or root.find("worldbody") is None:
        raise DataError("the model's XML is not a MuJoCo model with a worldbody")
    _check_size(root)
    for element in root.iter():
        if element.tag in _REFUSED:
            raise DataError(
                f"the model's XML has <{element.tag}>; rollbook takes a recorded model as data, "
                "and loads no plugins or further models for it"
            )
        for key in (key for key in element.attrib if key.startswith("file")):
            element.set(key, _asset(element.attrib[key], asset_folders))
    for compiler in root.iter("compiler"):
        compiler.attrib.pop("strippath", None)
    return root


def _check_size(root: ET.Element) -> None:
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise DataError(f"the model's XML is nested more than {MAX_DEPTH} deep")
    try:
        sides = [
            (int(element.get(across, 0)), int(element.get(down, 0)))
            for tag, across, down in (("texture", "width", "height"), ("hfield", "ncol", "nrow"))
            for element in root.iter(tag)
        ]
    except ValueError as error:
        raise DataError(f"the model's XML has a size that is no number: {error}") from None
    if sum(width * max(width, height) for width, height in sides) > MAX_TEXTURE_PIXELS:
        raise DataError(f"the model's XML asks for more than {MAX_TEXTURE_PIXELS:,} texels")


@functools.lru_cache(4096)
def _asset(recorded: str, folders: tuple[Path, ...]) -> str:
    """Find the file whose path below one of `folders` is the longest end of the `recorded` one."""
    parts = [part for part in posixpath.normpath(recorded.replace("\\", "/")).split("/") if part]
    ends = (parts[first:] for first in range(max(len(parts) - 16, 0), len(parts)))
    for end in (end for end in ends if ".." not in end and max(map(len, end)) < 256):
        for folder in folders:
            if (path := folder.joinpath(*end)).is_file():
                return str(path)
    raise DataError(
        f"the model needs the asset {shorten(recorded, 200)}, and no end of that path is a file in "
        + " or ".join(map(str, folders))
    )
