"""The entries under `sources:` and `datasets:`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Settings, as_list
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.export.config import ExportConfig
from rollbook.data.fields import Fields
from rollbook.data.transforms.selection import Selection
from rollbook.data.transforms.steps import options_of
from rollbook.reports.config import ReportConfig

Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]


def _read_step(step: Any) -> Any:
    if isinstance(step, str):
        step = {step: None}
    if not isinstance(step, Mapping) or len(step) != 1:
        raise UsageError(f"expected `name` or `name: {{options}}`, found {shorten(step)}")
    ((name, options),) = step.items()
    return name, options_of(str(name), options)


class _Dataset(Settings):
    validation: ValidateConfig = Field(default=ValidateConfig(), alias="validate")
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()


class SourceParams(_Dataset):
    """Somebody else's dataset, which joins the DAG at `validate`."""

    path: Path
    fields: Fields = Fields()


class DerivedParams(_Dataset, Selection):
    """A dataset made from tasks, sources or other such datasets."""

    inputs: Names = Field(alias="from")
    transforms: Annotated[
        tuple[Annotated[tuple[str, dict[str, JsonValue]], BeforeValidator(_read_step)], ...],
        BeforeValidator(as_list),
    ] = ()
    allow_loss: bool = False  # go on without the fields that not all inputs share
