"""Parameters of the export stage."""

from pydantic import Field

from rollbook.core.settings import Settings


class ExportConfig(Settings):
    """How to split and encode."""

    val_share: float = Field(default=0.1, ge=0, le=0.5)
    jpeg_quality: int = Field(default=95, ge=1, le=100)


def dataset_name(task: str) -> str:
    """Name a task's RLDS dataset. TensorFlow Datasets allows no hyphen."""
    return task.replace("-", "_")
