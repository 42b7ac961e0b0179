"""How a LeRobot folder is recognised, and what it can hold."""

from rollbook.core.needs import Rate
from rollbook.core.registry import Format

DEFAULT_CRF = 18  # at which videos that are already encoded are copied

FORMAT = Format(
    lambda path: (path / "meta/info.json").is_file(),
    f"{__package__}.reader:LeRobotFolder",
    f"{__package__}.writer:export_lerobot",
    looks_like="a LeRobot folder with meta/info.json",
    takes_fields=True,
    options=("video_crf", "fps", "expose_privileged"),
    version=2,
    libraries=("av", "pyarrow"),
    rate=Rate(500, 1e-3, 400, 0.2, 0.05),
    folder="lerobot/{name}",
    adds_splits=False,
    draws_in_parallel=True,
    copy_options={"video_crf": DEFAULT_CRF, "fps": None},
)
