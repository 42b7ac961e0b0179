"""The base of a stage that a plugin adds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.errors import UsageError, shorten
from rollbook.core.needs import Cost, Needs, Rate
from rollbook.core.registry import STAGES
from rollbook.core.settings import Settings
from rollbook.data.opening import open_dataset
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import cost_at, volume_of
from rollbook.stages.job import Job
from rollbook.stages.stage import Rule, Stage


class DatasetStage(Stage):
    """A stage of your own, which is run on each validated dataset.

    A subclass sets `name` and defines `compute`. It may also set `config`, a subclass of
    `rollbook.Settings` for its section of `params.yaml` and for its flags; `needs`, the `threads`,
    `mem_mb`, `runtime` and `gpus` that its jobs ask for; and `version`.
    """

    needs: Needs | dict[str, int] = Needs()
    page = "rollbook.reports.results_page:write_results_page"

    def compute(self, dataset: Dataset, out: Path, config: Any) -> dict[str, Any] | None:
        """Write any files into the folder `out`, and give figures by name for the page."""
        raise NotImplementedError

    def job(
        self, dataset: Artifact, config: Settings, out: Path, gates: Sequence[Artifact] = ()
    ) -> Job:
        """Build the job that runs the stage on one dataset."""
        return Job(
            self,
            out,
            {"config": config},
            (dataset,),
            tuple(gates),
            plugins=STAGES.plugins_of([self.name]),
            needs=Needs.parse(self.needs, f"the stage {self.name}: needs"),
        )

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Call `compute`, and make plain numbers of numpy's among its figures."""
        figures = self.compute(open_dataset(inputs[0]), out, params["config"]) or {}
        try:
            text = json.dumps({**figures}, allow_nan=False, default=lambda value: value.tolist())
        except (TypeError, ValueError, AttributeError):
            raise UsageError(
                f"the stage {self.name} gave {shorten(figures)}; expected finite numbers, texts "
                "or lists by name"
            ) from None
        summary: dict[str, Any] = json.loads(text)
        return summary

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the dataset's size."""
        return cost_at(Rate(), [volume_of(job.inputs[0])])


def register_stage(stage: DatasetStage | type[DatasetStage]) -> None:
    """Add a stage. It runs in a project whose `params.yaml` has a section of its name.

    Args:
        stage: A subclass of `rollbook.DatasetStage`, or an instance of one.

    """
    stage = stage() if isinstance(stage, type) else stage
    if not isinstance(stage, DatasetStage) or not hasattr(stage, "name"):
        raise UsageError(f"expected a rollbook.DatasetStage with a name, found {shorten(stage)}")
    folder = f"data/results/{stage.name}/{{dataset}}"
    stage.rules = (Rule(f"stage_{stage.name}", folder, "{dataset}"),)
    STAGES.add(stage.name, stage)


def dataset_stages() -> dict[str, DatasetStage]:
    """Give those that plugins have registered, by name."""
    return {name: each for name, each in STAGES.all().items() if isinstance(each, DatasetStage)}
