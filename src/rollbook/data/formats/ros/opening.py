"""Open a recording, whose libraries are an extra."""

from pathlib import Path

from rollbook.core.dataset import Dataset
from rollbook.core.errors import MissingPartError
from rollbook.data.fields import Fields


def open_ros(path: Path, fields: Fields | None = None) -> Dataset:
    """Open the MCAP files or ROS 2 bags at `path`, with the topics and the rate in `fields`."""
    try:
        from rollbook.data.formats.ros.reader import RosDataset
    except ModuleNotFoundError as error:
        raise MissingPartError(
            f"reading {path} needs {error.name}: install rollbook with the extra `ros`, "
            "as in pip install '.[ros]'"
        ) from None
    return RosDataset(path, fields)
