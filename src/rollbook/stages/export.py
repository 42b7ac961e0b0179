"""The stages that write datasets in a format: export, export for a program, write and repair."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.consumers.options import checked
from rollbook.core.needs import Cost, Rate
from rollbook.core.places import outside_input
from rollbook.core.registry import CONSUMERS, FORMATS
from rollbook.data.export.config import ExportConfig
from rollbook.data.formats.registration import DEFAULT_FORMAT
from rollbook.data.mix import DataMix
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import cost_at, volume_of
from rollbook.stages.job import Job
from rollbook.stages.stage import Rule, Stage


class Export(Stage):
    """Writes one or more datasets as one dataset, in any format."""

    name, version, config = "export", 2, ExportConfig
    function = "rollbook.data.export.export:export"
    rules = (
        Rule("export", "data/rlds/{dataset}", "{dataset}"),
        Rule("export_lerobot", "data/lerobot/{dataset}", "{dataset}"),
        Rule("export_zarr", "data/zarr/{dataset}.zarr", "{dataset}"),
        Rule("export_registered", "data/exports/{format}/{dataset}", "{format}/{dataset}"),
    )
    takes_workers = works_on_threads = keeps_work = True

    def job(
        self,
        datasets: Sequence[Artifact],
        format: str,
        name: str,
        config: ExportConfig,
        out: Path,
        gates: Sequence[Artifact] = (),
        mix: DataMix | None = None,
    ) -> Job:
        """Build an export's job. Its key holds only the parameters that the format uses."""
        job = _writing(self, format, name, config, out)
        params = {**job.params, **(mix.as_params if mix else {})}
        return replace(job, params=params, inputs=tuple(datasets), gates=tuple(gates))

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the datasets' size, at the format's own rate."""
        rate = FORMATS.get(job.params["format"]).rate or Rate()
        return cost_at(rate, map(volume_of, job.inputs))

    def can_split(self, job: Job) -> bool:
        """Let the format say."""
        return FORMATS.get(job.params["format"]).writes_blocks

    def gains_from_workers(self, job: Job) -> bool:
        """Further cores help only where frames on demand have to be drawn."""
        is_drawing = any(volume_of(each).is_drawn_on_demand for each in job.inputs if each.maker)
        return is_drawing and FORMATS.get(job.params["format"]).draws_in_parallel

    def group(self, job: Job) -> str | None:
        """One dataset's export in the default format joins the job that makes that dataset."""
        maker = job.inputs[0].maker
        is_short = len(job.inputs) == 1 and job.params["format"] == DEFAULT_FORMAT
        return maker.stage.group(maker) if maker and is_short else None


class ExportFor(Stage):
    """Converts episodes as one training program wants them."""

    name, version, config = "export_for", 2, ExportConfig
    function = "rollbook.consumers.export:export_for"

    def job(
        self,
        datasets: Sequence[Artifact],
        consumer: str,
        options: Mapping[str, Any],
        name: str,
        config: ExportConfig,
        out: Path,
        gates: Sequence[Artifact] = (),
    ) -> Job:
        """Build the job. The files that `options` name are part of its key."""
        entry = CONSUMERS.get(consumer)
        has_episodes = FORMATS.get(entry.format).holds_episodes
        values = checked(entry.convert, options, f"the consumer {consumer}", skip=has_episodes)
        job = (
            _writing(self, entry.format, name, config, out) if has_episodes else Job(self, out, {})
        )
        of_format = {key: value for key, value in job.params.items() if key != "format"}
        paths = (outside_input(Path(str(values[key]))) for key in entry.files if values.get(key))
        return replace(
            job,
            params={"consumer": consumer, "options": values, "dataset": name, **of_format},
            inputs=tuple(datasets),
            gates=tuple(gates),
            plugins=(*job.plugins, *CONSUMERS.plugins_of([consumer])),
            folders=tuple(filter(Path.exists, paths)),
        )

    def cost(self, job: Job) -> Cost:
        """Estimate the cost generously, since a program may want point clouds."""
        return cost_at(Rate(2000, 2e-2, 1000, 0.5, 4), map(volume_of, job.inputs))


class Write(Stage):
    """Saves the episodes that a user's program hands over."""

    name, version, config, role = "write", 2, ExportConfig, "original"
    function = "rollbook.data.export.export:write_episodes"
    is_precious = True

    def job(self, format: str, name: str, config: ExportConfig, out: Path, **given: Any) -> Job:
        """Build the job. `given` holds the episodes, and what is stated of them all."""
        return replace(_writing(self, format, name, config, out), hints=given)


class Repair(Stage):
    """Writes what can be saved of a damaged dataset."""

    name, version, function = "repair", 2, "rollbook.data.repair:repair"
    checks_inputs = True

    def job(self, dataset: Artifact, format: str, name: str, out: Path, findings: Any) -> Job:
        """Build the job for a dataset in which validation has made these `findings`."""
        job = _writing(self, format, name, ExportConfig(val_share=0), out)
        params = {**job.params, **(FORMATS.get(format).copy_options or {})}
        return replace(job, params=params, inputs=(dataset,), hints={"findings": findings})


EXPORT, EXPORT_FOR, WRITE, REPAIR = Export(), ExportFor(), Write(), Repair()


def _writing(stage: Stage, format: str, name: str, config: ExportConfig, out: Path) -> Job:
    """Begin a job with all that follows from the format that it writes."""
    params, declared = {"format": format, **config.options_of(format)}, FORMATS.get(format)
    if declared.holds_name:
        params["name"] = name
    plugins = FORMATS.plugins_of([format])
    return Job(
        stage, out, params, version=declared.version, libraries=declared.libraries, plugins=plugins
    )
