"""Find what lies in a project's folders and the parameters no longer call for."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rollbook.artifacts.manifest import manifests_in
from rollbook.artifacts.ownership import OWNER_MARK, check_replaceable
from rollbook.artifacts.resuming import unfinished_in
from rollbook.artifacts.staging import LOCK_FILE, locked, work_folder
from rollbook.artifacts.trash import to_trash
from rollbook.core.digests import size_of
from rollbook.core.errors import RollbookError, UsageError
from rollbook.project.folders import PARTS, SCRATCH, TARGETS
from rollbook.project.freshness import Freshness
from rollbook.project.notes import BUILT, KEPT_WORK
from rollbook.project.plan import Plan
from rollbook.stages.keeping import table_path

_ROOTS = (*(folder for folders in TARGETS.values() for folder in folders), PARTS)


class Leftover(NamedTuple):
    """A folder, or a table of kept work, that no job of the plan writes or reads."""

    path: Path
    size: int  # bytes
    stays: str  # why it must not be deleted, if so


def find_leftovers(plan: Plan) -> list[Leftover]:
    """List artifacts without a job, and the unfinished work of jobs that have changed or gone."""
    freshness = Freshness()
    due = [job for job in plan.jobs.values() if not freshness.is_current(job)]
    due += [part for job in due for part in job.parts]
    wanted = {job.out for job in (*plan.jobs.values(), *due)}
    sources = [a.path.resolve() for job in plan.jobs.values() for a in job.inputs if a.is_outside]
    found = [
        Leftover(path, size_of(path), _why_it_stays(path))
        for root in _ROOTS
        for path in _artifacts(root)
        if path not in wanted and not any(s.is_relative_to(path.resolve()) for s in sources)
    ]
    keys = {
        work_folder(job.out.resolve(), SCRATCH): job.work_key
        for job in due
        if job.out.parent.exists()
    }
    unfinished = [
        path
        for work in filter(_is_idle, sorted(SCRATCH.glob("*/")))
        for path in (unfinished_in(work, keys[work]) if work in keys else [work])
    ]
    owners = (*wanted, *(each.path for each in found))  # a leftover's table goes with it
    tables = set(KEPT_WORK.glob("*.zip")) - {table_path(KEPT_WORK, out) for out in owners}
    return found + [Leftover(path, size_of(path), "") for path in (*unfinished, *sorted(tables))]


def delete(leftover: Leftover) -> None:
    """Delete it, and the folders above it that this leaves empty."""
    if leftover.path.is_file():
        leftover.path.unlink()
        return
    shutil.rmtree(to_trash(leftover.path, SCRATCH))
    table_path(KEPT_WORK, leftover.path).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in leftover.path.parents:
            if parent in (*_ROOTS, SCRATCH):
                break
            parent.rmdir()


def _artifacts(folder: Path) -> Iterator[Path]:
    if (folder / OWNER_MARK).exists():
        yield folder
        return
    for child in sorted(folder.glob("*/")):
        if not child.is_symlink() and not child.name.startswith("."):
            yield from _artifacts(child)


def _why_it_stays(path: Path) -> str:
    try:
        check_replaceable(path, force=False, successor=())
    except UsageError:
        return "it holds files that rollbook did not write"
    is_built = path.is_relative_to(PARTS) or any(each in BUILT for each in manifests_in(path))
    return "" if is_built else "no run in this folder is known to have built it"


def _is_idle(work: Path) -> bool:
    """A cluster job can outlive the run that started it."""
    with suppress(RollbookError), locked(work / LOCK_FILE, ""):
        return True
    return False
