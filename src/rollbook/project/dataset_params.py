"""The entries under `sources:` and `datasets:`."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from rollbook.core.settings import Names, Settings, setting
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.export.config import ExportConfig
from rollbook.data.fields import Fields
from rollbook.rendering.config import RenderConfig
from rollbook.reports.config import ReportConfig
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.stages.derive import DeriveConfig


class _Dataset(Settings):
    validation: ValidateConfig = Field(default=ValidateConfig(), alias="validate")
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()


class SourceParams(_Dataset):
    """Somebody else's dataset, which joins the DAG at `validate`."""

    path: Path
    fields: Fields = Fields()
    simulate: SimulateConfig | None = None
    render: RenderConfig | None = None  # of what `simulate` makes, which it then implies

    @model_validator(mode="before")
    @classmethod
    def _take_bare_keys(cls, values: Any) -> Any:
        """Read `simulate:` and `simulate: true` as its defaults, and `false` as its absence."""
        if not isinstance(values, dict):
            return values
        bare = [k for k in ("simulate", "render") if isinstance(values.get(k, 0), bool | None)]
        return values | {key: None if values[key] is False else {} for key in bare}


class DerivedParams(_Dataset, DeriveConfig):
    """A dataset made from tasks, sources or other such datasets."""

    inputs: Names = setting(
        ...,
        "What it is made from. They are merged after the transforms.",
        alias="from",
        min_length=1,
    )
