"""Show DVC all that goes into the keys, so that `dvc status` is true.

`dvc.yaml` is read before the parameters are, and so cannot name a source or a plugin's modules. It
names a row of links instead, which are pointed at them. DVC follows a link only if it is named.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from rollbook.core.errors import UsageError
from rollbook.core.manifest import digest_of
from rollbook.core.plugins import FOLDER, PROJECT_CODE
from rollbook.pipeline.plan import Plan
from rollbook.pipeline.source import code_of

WATCHED = Path(".watched")
KEYS_FILE = WATCHED / "keys"  # through it, each later stage depends on all of them
_DVC_FILE = Path("dvc.yaml")
_UNUSED = "\n"  # DVC warns of an empty file


def watch(plan: Plan) -> None:
    """Point the links, add to `dvc.yaml` any that it lacks, and write the digest of all keys."""
    paths, text = sorted(set(_inputs(plan))), _DVC_FILE.read_text(encoding="utf-8")
    if not (
        named := [int(number) for number in re.findall(rf"{re.escape(str(WATCHED))}/(\d+):", text)]
    ):
        raise UsageError(
            f"{_DVC_FILE} names no link in {WATCHED}; `rollbook init . --force` renews it"
        )
    WATCHED.mkdir(exist_ok=True)
    count = max(named)
    for number in range(1, max(count, len(paths)) + 1):
        link = WATCHED / str(number)
        if link.is_symlink() or (link.is_file() and link.stat().st_size <= len(_UNUSED)):
            link.unlink()
        elif link.exists():  # the project was copied with its links followed
            link.rename(Path(tempfile.mkdtemp(dir=WATCHED, prefix="copied-"), link.name))
        if number > len(paths):
            link.write_text(_UNUSED)
        else:
            link.symlink_to(Path("..", paths[number - 1]))  # an absolute path stays as it is
    if len(paths) > count:
        last = f"{WATCHED}/{count}"
        line = next(each for each in text.splitlines(keepends=True) if f"{last}:" in each)
        more = (line.replace(last, f"{WATCHED}/{n + 1}") for n in range(count, len(paths)))
        _DVC_FILE.write_text(text.replace(line, line + "".join(more)), encoding="utf-8")
    KEYS_FILE.unlink(missing_ok=True)
    KEYS_FILE.write_text(digest_of([job.artifact.key for job in plan.jobs.values()]) + "\n")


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
    outside = {each.path for job in jobs for each in job.inputs if each.is_outside}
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
