"""The validate stage: the checks of `data`, and re-simulation."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbook.artifacts.kept_work import NO_WORK, KeptWork
from rollbook.artifacts.manifest import read_manifest
from rollbook.core.digests import digest_files, digest_of, list_files
from rollbook.core.documents import write_json
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.checks.episodes import Resimulate
from rollbook.data.checks.report import REPORT_FILE, Report
from rollbook.data.checks.run import check_episodes, run_checks
from rollbook.data.fields import DataPath, FieldsLike, described
from rollbook.data.formats.store.layout import STAND_INS
from rollbook.data.formats.store.reader import Store
from rollbook.data.opening import format_at, open_damaged
from rollbook.data.quality.measures import write_measures
from rollbook.sim.resimulate import Resimulation


def validate(
    path: DataPath,
    config: ValidateConfig | None = None,
    workers: int = 1,
    *,
    fields: FieldsLike = None,
) -> Report:
    """Check a dataset or a replay folder. Faults come back as findings, not as exceptions.

    Args:
        path: A dataset in any format, or a replay folder. Any other artifact, such as a
            checkpoint, is checked against its manifest.
        config: The limits of the checks.
        workers: Cores to use.
        fields: Which of a dataset's fields mean what, where its files do not say.

    """
    return run_checks(described(path, fields), config or ValidateConfig(), Resimulation, workers)


def gate(
    out: Path,
    dataset: DataPath,
    earlier: Path | None = None,
    *,
    config: ValidateConfig,
    workers: int = 1,
    work: KeptWork = NO_WORK,
) -> dict[str, Any]:
    """Save the report on `dataset` to `out` if it passes, and otherwise raise its findings.

    No episode is simulated again if an `earlier` report has proven the very same numbers. A part
    only keeps its `work`.
    """
    numbers = _digest_of_numbers(Path(dataset))
    is_proven = earlier and numbers and read_manifest(earlier).summary.get("proven") == numbers
    resimulate: Resimulate = _AlreadyProven if is_proven else Resimulation
    if work.span is not None:
        with suppress(DataError):  # which its whole reports
            for _ in check_episodes(
                dataset, open_damaged(dataset), config, resimulate, workers, work
            ):
                pass
        return {}
    report = run_checks(dataset, config, resimulate, workers, work=work)
    report.require_ok()
    write_json(out / REPORT_FILE, report.as_json())
    write_measures(out, report.measures)
    proof = {"proven": numbers} if numbers and report.checks["resimulation"] == "passed" else {}
    return {"ok": True, "warnings": len(report.findings), **proof}


class _AlreadyProven:
    """Stands in for `Resimulation` where that has passed on the same numbers."""

    def __init__(self, dataset: object, tolerance: float) -> None:
        pass

    def __call__(self, episode: Episode, index: int) -> tuple[()]:
        return ()

    def conditions(self, episode: Episode) -> str:
        return "proven"


def _digest_of_numbers(path: Path) -> str | None:
    """Hash the files of a store that re-simulation reads. Any other dataset gives None."""
    with suppress(DataError):  # which the checks are about to report
        if format_at(path).is_own:
            store = Store(path)
            drawn = {name for name, feature in store.features.items() if feature.is_drawn}
            drawn -= set(store.observed_cameras)
            drawn |= {name + ending for name in drawn for ending in STAND_INS.values()}
            arrays = (name for name in list_files(path) if name.count("/") > 1)
            kept = [name for name in arrays if name.split("/")[1] not in drawn]
            return digest_of([store.task, store.attributes.get("game"), digest_files(path, kept)])
    return None
