"""The entries under `sources:` and `datasets:`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from rollbook.core.errors import UsageError
from rollbook.core.settings import Names, Settings, setting
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.export.config import ExportConfig
from rollbook.data.fields import Fields
from rollbook.rendering.config import RenderConfig
from rollbook.reports.config import ReportConfig
from rollbook.sim.generate.config import GenerateConfig
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.stages.derive import DeriveConfig


def _with_switches(values: Any, *keys: str) -> Any:
    """Read `key:` and `key: true` as a section's defaults, and `key: false` as its absence."""
    if not isinstance(values, dict):
        return values
    bare = [key for key in keys if isinstance(values.get(key, 0), bool | None)]
    return values | {key: None if values[key] is False else {} for key in bare}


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
        return _with_switches(values, "simulate", "render")


class DerivedParams(_Dataset, DeriveConfig):
    """A dataset made from tasks, sources or other such datasets."""

    inputs: Names = setting(
        ...,
        "What it is made from. They are merged after the transforms.",
        alias="from",
        min_length=1,
    )


class GeneratedParams(_Dataset):
    """A dataset that is generated from the demonstrations in tasks, sources or other datasets."""

    inputs: Names = Field(alias="from", min_length=1)
    generate: GenerateConfig
    render: RenderConfig | None = None  # None: as its first input is drawn

    @model_validator(mode="before")
    @classmethod
    def _refuse_deriving(cls, values: Any) -> Any:
        if keys := sorted(DeriveConfig.model_fields.keys() & values):
            hint = "its count goes under `generate`, and " if keys[0] == "episodes" else ""
            raise UsageError(
                f"`{keys[0]}` cannot stand beside `generate`; {hint}another dataset can choose the "
                "demonstrations before, or change the episodes after"
            )
        return values


AnyDataset = DerivedParams | GeneratedParams


def dataset_params(entry: Mapping[str, Any], where: str) -> AnyDataset:
    """Read an entry under `datasets:`."""
    if entry.get("generate", False) is not False:
        return GeneratedParams.parse(_with_switches(dict(entry), "generate"), where)
    return DerivedParams.parse({k: v for k, v in entry.items() if k != "generate"}, where)
