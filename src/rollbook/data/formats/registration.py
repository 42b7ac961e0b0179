"""Register the built-in formats. Each has a folder, whose `declaration.py` imports no reader."""

from importlib import import_module

from rollbook.core.registry import FORMATS

# In the order in which they are tried on a path.
BUILT_IN = (
    "store",
    "selection",
    "lerobot",
    "zarr",
    "minari",
    "hdf5",
    "ros",
    "yarr",
    "rlds",
    "lerobot_v2",
)
LOSSLESS_FORMAT = "zarr"  # keeps all values of any episode
DEFAULT_FORMAT = "rlds"
FORMAT_FOR_COMMANDS = "lerobot"  # what an agent of the kind `command` trains on by default


def register() -> None:
    """Add the built-in formats to the registry."""
    for name in BUILT_IN:
        FORMATS.add(name, import_module(f"{__package__}.{name}.declaration").FORMAT)
