"""Which tables of kept work a job may take from, and what it says of itself in its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollbook.artifacts.kept_work import KeptWork, Table
from rollbook.core import plugins
from rollbook.core.digests import digest_of
from rollbook.core.reads.digests import changed

if TYPE_CHECKING:
    from rollbook.stages.job import Job

_COUNTS = ("episodes", "max_attempts")  # of a collection
_OF_INPUTS = ("names", "fields")  # parameters that grow with the matches of a pattern
_SMALL_GROWTH = 0.1


def table_path(folder: Path, out: Path) -> Path:
    """Give the place in `folder` of the table of the job that writes `out`."""
    return folder / f"{'-'.join(out.parts[-2:])[-80:]}-{digest_of(out.as_posix())[:12]}.zip"


def open_work(job: "Job", folder: Path, digests: Sequence[str]) -> KeptWork:
    """Begin a job's table in `folder`, with those of its last run and of its parts to take from."""
    whole = job.whole or job
    last = Table(table_path(folder, whole.out), whole.out)
    # A job that has finished on these very inputs is run only to have it computed again.
    is_repeat = last.about.get("finished") == [whole.recipe.key, *digests]
    tables = [] if is_repeat else [last]
    tables += [Table(table_path(folder, part.out), part.out) for part in job.parts]
    usable = [table for table in tables if _has_same_code(table, job)]
    span = range(*job.params["span"]) if job.whole else None
    return KeptWork(table_path(folder, job.out), usable, span)


def describe_work(
    job: "Job", digests: Sequence[str] | None, reads: Mapping[str, str], files: Mapping[str, str]
) -> dict[str, Any]:
    """Give what a table says of its job. Without its inputs' `digests`, the job has failed."""
    return {
        "code": _code_of(job),
        "reads": reads,
        "finished": digests and [job.recipe.key, *digests],
        "parameters": _parameters_of(job),
        "planned": job.planned,
        "files": files,
    }


def parts_needed(job: "Job", folder: Path) -> Sequence["Job"]:
    """Pick the parts that are worth starting, given what the job's last run has kept."""
    last = Table(table_path(folder, job.out), job.out)
    is_repeat = (last.about.get("finished") or [None])[0] == job.recipe.key
    if (
        is_repeat
        or not _has_same_code(last, job)
        or last.about["parameters"] != _parameters_of(job)
    ):
        return job.parts
    done = last.about["planned"]
    if job.planned - done <= len(range(*job.parts[0].params["span"])):
        return ()
    if job.planned - done > _SMALL_GROWTH * done:  # then the new episodes may be anywhere
        return job.parts
    return [part for part in job.parts if part.params["span"][1] > done]


def without_counts(params: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out of a recipe's parameters how many episodes it asks for."""
    config = params.get("config")
    uncounted = config | dict.fromkeys(_COUNTS) if isinstance(config, dict) else config
    return {**params, "config": uncounted}


def _has_same_code(table: Table, job: "Job") -> bool:
    if table.about.get("code") != _code_of(job) or any(map(plugins.is_script, job.plugins)):
        return False
    return not any(changed(table.about["reads"]))


def _code_of(job: "Job") -> str:
    recipe = job.recipe
    return digest_of([recipe.stage, recipe.source, recipe.simulators, job.library_versions])


def _parameters_of(job: "Job") -> str:
    """Name what was asked of a job and of those before it, whatever the number of episodes."""
    asked = set()
    for recipe in (each.recipe for each in (job, *job.ancestors())):
        params = {k: v for k, v in without_counts(recipe.params).items() if k not in _OF_INPUTS}
        asked.add(digest_of([recipe.stage, recipe.source, recipe.simulators, params]))
    return digest_of(sorted(asked))
