"""Reading and damaging artifacts from outside the package."""

from pathlib import Path

import zarr
from packaging.utils import canonicalize_name

REPOSITORY = Path(__file__).parents[1]


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def array(store, name):
    """Open one of a store's arrays for reading and writing."""
    opened = zarr.open_array(store / name, mode="r+", zarr_format=2)
    return opened.with_config({"write_empty_chunks": True})


def pins(lines):
    """Read `name==version` lines, without a build's suffix such as +cpu."""
    pairs = (line.partition("+")[0].split("==") for line in lines if "==" in line)
    return {canonicalize_name(name): version for name, version in pairs}
