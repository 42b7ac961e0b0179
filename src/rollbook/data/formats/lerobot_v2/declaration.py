"""What a dataset in LeRobot's older layout can hold."""

from rollbook.core.needs import Rate
from rollbook.core.registry import Format

FORMAT = Format(
    None,
    None,
    f"{__package__}.writer:export_lerobot_v2",
    libraries=("imagecodecs", "pyarrow"),
    rate=Rate(500, 1e-3, 400, 0.1, 1.5),
    adds_splits=False,
)
