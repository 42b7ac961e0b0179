"""The entries under `sources:` and `datasets:`."""

from pathlib import Path

from pydantic import Field

from rollbook.core.settings import Names, Settings, setting
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.export.config import ExportConfig
from rollbook.data.fields import Fields
from rollbook.reports.config import ReportConfig
from rollbook.stages.derive import DeriveConfig


class _Dataset(Settings):
    validation: ValidateConfig = Field(default=ValidateConfig(), alias="validate")
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()


class SourceParams(_Dataset):
    """Somebody else's dataset, which joins the DAG at `validate`."""

    path: Path
    fields: Fields = Fields()


class DerivedParams(_Dataset, DeriveConfig):
    """A dataset made from tasks, sources or other such datasets."""

    inputs: Names = setting(
        ...,
        "What it is made from. They are merged after the transforms.",
        alias="from",
        min_length=1,
    )
