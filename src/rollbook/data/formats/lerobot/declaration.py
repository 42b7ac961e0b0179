"""How a LeRobot folder is recognised, and what it can hold."""

from collections.abc import Collection
from pathlib import Path

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.core.needs import Rate
from rollbook.core.registry import Format

DEFAULT_CRF = 18  # at which videos that are already encoded are copied
_INFO = "meta/info.json"


def _without_videos(names: Collection[str]) -> list[str]:
    return [name for name in names if not name.endswith(".mp4")] if _INFO in names else []


def _version(folder: Path) -> str:
    return str(read_json(folder / _INFO, DataError, MAX_BYTES)["codebase_version"])


FORMAT = Format(
    lambda path: (path / _INFO).is_file(),
    f"{__package__}.reader:LeRobotFolder",
    f"{__package__}.writer:export_lerobot",
    looks_like="a LeRobot folder with meta/info.json",
    takes_fields=True,
    options=("video_crf", "fps", "expose_privileged"),
    version=3,
    writes_blocks=True,
    libraries=("av", "pyarrow"),
    rate=Rate(500, 1e-3, 400, 0.2, 0.05),
    folder="lerobot/{name}",
    adds_splits=False,
    draws_in_parallel=True,
    copy_options={"video_crf": DEFAULT_CRF, "fps": None},
    files_without_videos=_without_videos,
    hub_tag=_version,
)
