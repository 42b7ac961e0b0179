"""The stages that write HTML pages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.core.needs import Cost, Rate
from rollbook.core.registry import resolve
from rollbook.data.checks.config import ValidateConfig
from rollbook.reports.config import ReportConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import cost_at, volume_of
from rollbook.stages.job import Job
from rollbook.stages.stage import Rule, Stage

_LIBRARIES = ("av", "jinja2", "matplotlib")


class Page(Stage):
    """Writes the page of an agent, of a comparison, or of a plugin's stage."""

    name, version, libraries = "page", 7, _LIBRARIES
    rules: tuple[Rule, ...] = (
        Rule("agent_page", "reports/pages/agents/{agent}", "{agent}", is_local=True),
    )
    reads_lineage, preloads = "all", "pages"

    def job(
        self,
        function: str,
        records: Sequence[Artifact],
        params: Mapping[str, Any],
        out: Path,
        places: Mapping[str, str],
    ) -> Job:
        """Build the job that calls `function`. `places` gives each artifact's path by its key."""
        hints = {"function": function, "places": dict(places)}
        return Job(self, out, params, tuple(records), hints=hints)

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Call the page's function."""
        summary: dict[str, Any] = resolve(params.pop("function"))(out, *inputs, **params)
        return summary


class DataPage(Page):
    """Writes the page of a dataset that has passed validation."""

    name, config = "data_page", ReportConfig
    function = "rollbook.reports.data_page:write_data_page"
    rules = (Rule("data_page", "reports/pages/{group}/{page}", "{group}/{page}", is_local=True),)

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the dataset's size."""
        return cost_at(Rate(400, 2e-3, 200, 0.01, 0), [volume_of(job.inputs[0])])


class UncheckedPage(Stage):
    """Validates a dataset and writes its page, whatever it finds."""

    name, version, config, libraries = "unchecked_page", 6, ReportConfig, _LIBRARIES
    function = "rollbook.reports.unchecked_page:write_unchecked_page"
    checks_inputs, reads_lineage = True, "all"

    def job(
        self,
        dataset: Artifact,
        params: Mapping[str, Any],
        validation: ValidateConfig,
        out: Path,
        places: Mapping[str, str] | None = None,
    ) -> Job:
        """Build the job. `params` holds the page's `name` and `config`."""
        hints = {"origin": (dataset.key, dataset.chain(checks_files=False)), "places": places}
        return Job(self, out, {**params, "validation": validation}, (dataset,), hints=hints)


class Overview(Stage):
    """Gathers the other pages' figures, for `reports/index.html` and for DVC."""

    name, version, function = "report", 6, "rollbook.reports.overview:write_overview"
    libraries = ("jinja2",)
    reads_lineage, preloads = "all", "pages"

    def job(
        self, pages: Sequence[Artifact], out: Path, unbuilt: Sequence[str] | None = None
    ) -> Job:
        """Build the job. After a failed run, `unbuilt` names the pages that are missing."""
        return Job(self, out, {} if unbuilt is None else {"unbuilt": unbuilt}, tuple(pages))


PAGE, DATA_PAGE, UNCHECKED_PAGE, OVERVIEW = Page(), DataPage(), UncheckedPage(), Overview()
