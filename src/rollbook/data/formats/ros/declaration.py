"""How MCAP files and ROS 2 bags are recognised, without the libraries that read them."""

from pathlib import Path

from rollbook.core.dataset import Dataset
from rollbook.core.errors import MissingPartError
from rollbook.core.registry import Format
from rollbook.data.fields import Fields
from rollbook.data.formats.hdf5.finding import natural_order

_SUFFIXES = (".mcap", ".db3")


def recordings_in(path: Path) -> list[Path]:
    """List `path` if it is an MCAP file or a bag, or else those directly in it.

    They come in the order of the numbers in their names.
    """
    if _is_recording(path):
        return [path]
    found = filter(_is_recording, path.glob("[!.]*")) if path.is_dir() else ()
    return sorted(found, key=lambda file: (natural_order(file.name), file.name))


def _is_recording(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in _SUFFIXES
    patterns = (f"*{suffix}{packed}" for suffix in _SUFFIXES for packed in ("", ".zstd"))
    return (path / "metadata.yaml").is_file() and any(
        any(path.glob(pattern)) for pattern in patterns
    )


def _open(path: Path, fields: Fields | None = None) -> Dataset:
    try:
        from rollbook.data.formats.ros.reader import RosDataset
    except ModuleNotFoundError as error:
        raise MissingPartError(
            f"reading {path} needs {error.name}: install rollbook with the extra `ros`, "
            "as in pip install '.[ros]'"
        ) from None
    return RosDataset(recordings_in(path), path, fields)


FORMAT = Format(
    lambda path: bool(recordings_in(path)),
    _open,
    looks_like="an .mcap file, a ROS 2 bag or a folder of them",
    takes_fields=True,
)
