"""Show DVC all that a project's jobs read, so that `dvc status` is true.

`dvc.yaml` is read before the parameters are, and so cannot name a source or a plugin's files. Each
stage names a row of links instead, which are pointed at them. DVC follows a link only if it is
named, and fails on a folder that holds a broken one.
"""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from rollbook.artifacts.manifest import read_manifest
from rollbook.core.digests import digest_of
from rollbook.core.errors import DataError, UsageError, unknown_name
from rollbook.core.places import PROJECT_CODE
from rollbook.core.plugins import FOLDER
from rollbook.core.reads.digests import ABSENT, PACKAGE_FOLDERS, path_of
from rollbook.core.reads.source import code_of
from rollbook.data.remote.address import address_of, is_pattern
from rollbook.project.folders import DATA, REPORTS
from rollbook.project.freshness import Freshness
from rollbook.project.plan import Plan
from rollbook.stages.job import Job

WATCHED = Path(".watched")
KEYS_FILE = WATCHED / "keys"  # through it, each later stage depends on all that is in the keys
_DVC_FILE = Path("dvc.yaml")
_UNUSED = "\n"  # DVC warns of an empty file
_ALWAYS = "    always_changed: true  # for a source that is a pattern or a URL\n"
_PREFIXES = {"datasets": "", "exports": "exports-", "agents": "agents-"}  # of a stage's links


def watch(plan: Plan, stage: str) -> None:
    """Point a stage's links at what its jobs have read, and add to `dvc.yaml` any that it lacks."""
    if stage not in _PREFIXES:
        raise unknown_name("stage", stage, _PREFIXES)
    text, prefix = _DVC_FILE.read_text(encoding="utf-8"), f"{WATCHED}/{_PREFIXES[stage]}"
    count = max(map(int, re.findall(rf"{re.escape(prefix)}(\d+):", text)), default=0)
    has_plugins = any(job.plugins or job.runs_commands for job in plan.jobs.values())
    if not count or "rollbook watch agents" not in text:
        raise UsageError(
            f"{_DVC_FILE} does not watch what the jobs read; `rollbook init . --force` renews it"
        )
    if unseen := [name for name, entry in plan.agents.items() if entry.is_never_current]:
        raise UsageError(f"DVC cannot see the weights of {unseen[0]}; give that agent a `revision`")
    jobs, keyed = plan.under(stage), set(_inputs(plan) if stage == "datasets" else ())
    freshness = Freshness()
    if stale := next((job for job in jobs if not freshness.is_current(job)), None):
        raise DataError(f"{stale.out} went stale during the run; start it again")
    paths = sorted(_fewest(keyed, _reads(jobs) if has_plugins else (), count))
    WATCHED.mkdir(exist_ok=True)
    for number in range(1, max(count, len(paths)) + 1):
        _point(Path(f"{prefix}{number}"), paths[number - 1] if number <= len(paths) else None)
    if len(paths) > count:
        last = f"{prefix}{count}"
        line = next(each for each in text.splitlines(keepends=True) if f"{last}:" in each)
        more = (line.replace(last, f"{prefix}{n + 1}") for n in range(count, len(paths)))
        text = text.replace(line, line + "".join(more))
    if stage == "datasets":
        head = "\n  datasets:\n"
        is_unseen = any(map(_may_change_unseen, plan.copies))
        text = text.replace(_ALWAYS, "").replace(head, head + _ALWAYS * is_unseen, 1)
    if text != _DVC_FILE.read_text(encoding="utf-8"):
        _DVC_FILE.write_text(text, encoding="utf-8")
    if stage == "datasets":
        KEYS_FILE.unlink(missing_ok=True)
        KEYS_FILE.write_text(digest_of([job.artifact.key for job in plan.jobs.values()]) + "\n")


def _may_change_unseen(source: Path) -> bool:
    """No link shows what is new at a URL, or what else a pattern has come to match."""
    address = address_of(source)
    return not address.is_pinned if address and address.scheme != "file" else is_pattern(source)


def _point(link: Path, target: Path | None) -> None:
    if link.is_symlink() or (link.is_file() and link.stat().st_size <= len(_UNUSED)):
        link.unlink()
    elif link.exists():  # the project was copied with its links followed
        link.rename(Path(tempfile.mkdtemp(dir=WATCHED, prefix="copied-"), link.name))
    if target is None:
        link.write_text(_UNUSED)
    else:
        link.symlink_to(Path("..", target))  # an absolute path stays as it is


def _reads(jobs: Iterable[Job]) -> Iterator[Path]:
    """List what users' code has read. A file that it looked for in vain shows in its folder."""
    for job in jobs:
        for name, digest in read_manifest(job.out).reads.items():
            path = _from_project(path_of(name))
            if digest != ABSENT:
                yield path
            elif (folder := next(filter(Path.exists, path.parents))) and _can_watch(folder):
                yield folder


def _fewest(keyed: set[Path], reads: Iterable[Path], count: int) -> set[Path]:
    """Put folders in the place of the most crowded `reads`, until `count` links are enough."""
    paths = set(reads)
    while True:
        everything = keyed | paths
        paths = {path for path in paths if everything.isdisjoint(path.parents)}
        above = Counter(each for path in paths for each in path.parents if _can_watch(each))
        crowded = [folder for folder, held in above.items() if held > 1]
        if len(keyed | paths) <= count or not crowded:
            return keyed | paths
        paths.add(max(crowded, key=lambda folder: (len(folder.parts), above[folder], folder)))


def _can_watch(folder: Path) -> bool:
    """DVC hashes all that a folder holds, so it may hold neither results nor all of a home."""
    whole = folder.resolve()
    held = (each.resolve() for each in (DATA, REPORTS, Path.home()))
    is_broad = len(whole.parts) < 4 and not whole.is_relative_to(Path.cwd())
    is_library = whole.name in PACKAGE_FOLDERS or any(whole.glob("pyvenv.cfg"))
    return not (is_broad or is_library or any(each.is_relative_to(whole) for each in held))


def _inputs(plan: Plan) -> Iterator[Path]:
    jobs = plan.jobs.values()
    yield _from_project(Path(__file__).parents[1])
    yield from [FOLDER] * FOLDER.exists()
    for file in map(_from_project, code_of({file for job in jobs for file in job.plugins}).files):
        yield next((each for each in (FOLDER, PROJECT_CODE) if file.is_relative_to(each)), file)
    for package in {name for job in jobs for name in job.recipe.simulators}:
        record = next(
            f for f in metadata.files(package) or () if f.name in ("METADATA", "PKG-INFO")
        )
        yield _from_project(Path(record.locate()))
    yield from plan.instruction_files
    sources = (each for job in jobs for each in job.inputs if each.is_outside)
    outside = {path for source in sources for path in source.paths}
    for path in outside.union(*((*job.folders, *job.code) for job in jobs)):
        yield path
        yield from _linked_folders(path, set())


def _linked_folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    for parent, children, _ in os.walk(folder):
        for link in (Path(parent, name) for name in sorted(children)):
            if link.is_symlink() and link.resolve() not in seen:
                seen.add(link.resolve())
                yield link
                yield from _linked_folders(link, seen)


def _from_project(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
