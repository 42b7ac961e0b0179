"""How an RLDS folder is recognised, and what it can hold."""

import re
from pathlib import Path

from rollbook.core.errors import UsageError
from rollbook.core.needs import Rate
from rollbook.core.registry import Format

DEFAULT_JPEG_QUALITY = 95  # at which images that are already compressed are copied


def _find_newest_version(path: Path) -> Path | None:
    for pattern in ("features.json", "*/features.json", "*/*/features.json"):
        folders = sorted((file.parent for file in path.glob(pattern)), key=_version)
        if len({folder.parent for folder in folders}) > 1:
            names = sorted({str(folder.parent) for folder in folders})
            raise UsageError(f"{path} holds {len(names)} datasets; name one, such as {names[0]}")
        if folders:
            return folders[-1]
    return None


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", folder.name)]


FORMAT = Format(
    _find_newest_version,
    f"{__package__}.reader:RldsFolder",
    f"{__package__}.export:export_rlds",
    looks_like="an RLDS folder with features.json",
    takes_fields=True,
    options=("jpeg_quality",),
    version=3,
    writes_blocks=True,
    libraries=("simplejpeg", "protobuf"),
    rate=Rate(300, 1e-3, 600, 0.05, 0.4),
    folder="rlds/{name}",
    holds_name=True,
    is_under_name=True,
    writes_subfolder=True,
    counts_final_as_step=True,
    is_for_rewards=True,
    copy_options={"jpeg_quality": None},
)
