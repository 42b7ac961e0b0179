"""The stage that filters, transforms and merges datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, JsonValue, field_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.needs import Cost, Rate
from rollbook.core.places import outside_input
from rollbook.core.registry import TRANSFORMS
from rollbook.core.settings import as_list, setting
from rollbook.data.marks import MARKS_FILE, Mark
from rollbook.data.transforms.condition import MAX_LENGTH, check_condition, mentions
from rollbook.data.transforms.registration import only_relabel
from rollbook.data.transforms.selection import Selection
from rollbook.data.transforms.steps import options_of
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import Volume, cost_at, volume_of
from rollbook.stages.job import Job
from rollbook.stages.stage import ZARR_LIBRARIES, Rule, Stage


def _read_step(step: Any) -> Any:
    if isinstance(step, str):
        step = {step: None}
    if not isinstance(step, Mapping) or len(step) != 1:
        raise UsageError(f"expected `name` or `name: {{options}}`, found {shorten(step)}")
    ((name, options),) = step.items()
    return name, options_of(str(name), options)


_Step = Annotated[tuple[str, dict[str, JsonValue]], BeforeValidator(_read_step)]


class DeriveConfig(Selection):
    """Which episodes a derived dataset keeps, and what is done to them."""

    transforms: Annotated[tuple[_Step, ...], BeforeValidator(as_list)] = setting(
        (), "Applied to each episode in turn: a transform's name, or `name: {options}`."
    )
    val: str | None = setting(
        None,
        "A condition as for `where`, such as `operator == 'ben'`. The episodes that meet it are "
        "the split `val`, which no agent trains on.",
        shown="the inputs' own splits",
        max_length=MAX_LENGTH,
    )
    allow_loss: bool = setting(False, "Go on without the fields that not all inputs have.")
    marks: Path = setting(
        MARKS_FILE,
        "The file that a condition's `mark` and `note` come from.",
        shown=f"`{MARKS_FILE}`",
    )

    @property
    def conditions(self) -> tuple[str | None, ...]:
        """The conditions that are evaluated for each episode. One that is not set is None."""
        return self.where, self.val

    @field_validator("val")
    @classmethod
    def _check_val(cls, text: str) -> str:
        return check_condition(text)


class Derive(Stage):
    """Writes a selection or a zarr buffer, with a record of what was left out and why."""

    name, version, config, role = "derive", 4, DeriveConfig, "transform"
    function = "rollbook.data.transforms.derive:derive"
    libraries = ZARR_LIBRARIES
    rules = (Rule("derive", "data/datasets/derived/{dataset}.zarr", "{dataset}"),)
    keeps_work = True

    def job(
        self,
        datasets: Mapping[str, Artifact],
        config: DeriveConfig,
        out: Path,
        gates: Sequence[Artifact] = (),
    ) -> Job:
        """Build the job for datasets by name. Findings and measures come from their `gates`."""
        selection = config.part(Selection)
        selection.check_names(list(datasets))
        params = {
            "names": list(datasets),
            "transforms": config.transforms,
            "selection": selection,
            "allow_loss": config.allow_loss,
            **({"val": config.val} if config.val else {}),
        }
        inputs = (*datasets.values(), *(gates if config.reads_reports else ()))
        plugins = TRANSFORMS.plugins_of(name for name, _ in config.transforms)
        job = Job(self, out, params, inputs, tuple(gates), plugins=plugins)
        marks = outside_input(config.marks)
        if "marks" in config.model_fields_set and not marks.is_file():
            raise UsageError(f"marks: there is no file {config.marks}")
        if marks.is_file() and mentions(config.conditions, Mark._fields):
            return replace(job, hints={"marks": marks}, folders=(marks,))
        return job

    def datasets_of(self, job: Job) -> Sequence[Artifact]:
        """Leave out the validation reports."""
        return job.inputs[: len(job.params["names"])]

    def refers_to_inputs(self, job: Job) -> bool:
        """Episodes that are only chosen or relabelled are not copied."""
        return only_relabel(job.params["transforms"])

    def can_split(self, job: Job) -> bool:
        """A part cannot know how many episodes have stayed before its own."""
        return not (self.refers_to_inputs(job) or job.params["selection"].counts_episodes)

    def volume(self, job: Job) -> Volume:
        """Assume that all input episodes stay, at the largest size of frames among them."""
        volumes = _volumes_read(job)
        largest = max(volumes, key=lambda volume: volume.pixels)
        return largest._replace(episodes=sum(volume.episodes for volume in volumes))

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the size of the inputs."""
        is_copy = not self.refers_to_inputs(job)
        rate = Rate(500, 1e-2, 160, 0.1, 1.05) if is_copy else Rate(500, 2e-3, 1, 0.01, 0)
        return cost_at(rate, _volumes_read(job))


DERIVE = Derive()


def _volumes_read(job: Job) -> list[Volume]:
    return [volume_of(each) for each in DERIVE.datasets_of(job)]
