"""The names in a LeRobot v3.0 folder."""

import re
from pathlib import Path

from rollbook.core.errors import DataError, shorten

VERSION = "v3.0"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
OBSERVATION, IMAGES = "observation.", "observation.images."
# LeRobot's policies take what starts with `observation` as an input, and nothing under this.
PRIVILEGED = "privileged."
# The stems of the files in `meta/` that LeRobot itself writes.
OWN_FILES = ("info", "stats", "episodes", "episodes_stats", "tasks")
# Columns by the field of `Episode` that they hold.
PER_ACTION = {"action": "action", "expert_action": "expert_action", "reward": "next.reward"}
DONE, SUCCESS = "next.done", "next.success"
INDEX_COLUMNS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def field_name(key: str) -> str:
    """Give the name under which an episode holds a column."""
    return key.removeprefix(IMAGES).removeprefix(OBSERVATION)


def fill_path(root: Path, template: str, **values: int | str) -> Path:
    """Fill a path template from `info.json`. `str.format` would let the file do much more."""

    def fill(match: re.Match[str]) -> str:
        return str(values.get(match[1], match[0])).zfill(int(match[2] or 0))

    relative = Path(re.sub(r"\{(\w+)(?::0(\d)d)?\}", fill, template))
    if relative.is_absolute() or ".." in relative.parts:
        raise DataError(f"{root}: the path {shorten(str(relative))} leads out of the dataset")
    return root / relative
