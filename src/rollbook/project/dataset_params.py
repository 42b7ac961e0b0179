"""The entries under `sources:` and `datasets:`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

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

# Reads `key:` and `key: true` as a section's defaults, and `key: false` as its absence.
_SWITCH = BeforeValidator(
    lambda value: None if value is False else {} if value in (None, True) else value
)


class _Dataset(Settings):
    validation: ValidateConfig = Field(default=ValidateConfig(), alias="validate")
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()


class SourceParams(_Dataset):
    """Somebody else's dataset, which joins the DAG at `validate`."""

    path: Path
    fields: Fields = Fields()
    simulate: Annotated[SimulateConfig | None, _SWITCH] = None
    # Of what `simulate` makes, which it then implies.
    render: Annotated[RenderConfig | None, _SWITCH] = None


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
    generate: Annotated[GenerateConfig, _SWITCH]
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
        return GeneratedParams.parse(entry, where)
    return DerivedParams.parse({k: v for k, v in entry.items() if k != "generate"}, where)
