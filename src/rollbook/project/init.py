"""Set up a new project folder, or renew the workflow in one."""

import hashlib
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import MissingPartError, RollbookError, UsageError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries these from the top of the repository; pyproject.toml lists them too.
WORKFLOW = ("Snakefile", "dvc.yaml", "workflow", "profiles")
SETTINGS = ("params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")
# The digest of each file as `init` wrote it, by which a later one knows that it was not edited.
RECORD = ".rollbook-init.json"
_COPIED_RULES = "workflow/rules/common.smk"  # of a project from before the rules were installed


def init_project(folder: Path | str, *, force: bool = False) -> bool:
    """Write the workflow and its parameters, and set up git and DVC. Tell if git has a commit.

    Args:
        folder: A new or empty folder.
        force: Add to a folder that holds files. This renews rollbook's own, apart from those that
            were edited, and keeps `params.yaml`, the profiles and all settings.

    """
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder")
    found = sorted(path.name for path in folder.glob("[!.]*"))
    if found and not force:
        raise UsageError(
            f"{folder} holds {found[0]} already; name a new folder, or pass --force to write the "
            "workflow's files into it"
        )
    if not shutil.which("git"):
        raise RollbookError("a project needs git, which is not on the PATH")
    template = _PACKAGE / "template"
    template = template if template.is_dir() else _PACKAGE.parents[1]  # run from a checkout
    if not (template / "Snakefile").is_file():
        raise MissingPartError.of("snakemake")
    written = _copy(template, folder) if folder.resolve() != template.resolve() else []
    if not (folder / ".git").exists():
        for command in (["init", "--quiet"], ["add", "--force", "--", *written]):
            if (result := _git(folder, *command)).returncode:
                raise RollbookError(f"git {command[0]} failed in {folder}: {result.stderr.strip()}")
        _git(folder, "commit", "--message", "Start a rollbook project")  # needs git's user.name
    return _git(folder, "rev-parse", "HEAD").returncode == 0


def check_is_project() -> None:
    """Refuse a working directory that is no project, or has the rules of an earlier rollbook."""
    if not Path("Snakefile").is_file():
        raise UsageError(
            f"{Path.cwd()} has no Snakefile; run this in a project, which `rollbook init` makes"
        )
    if f'include: "{_COPIED_RULES}"' in Path("Snakefile").read_text(errors="replace"):
        raise UsageError(
            f"the Snakefile includes {_COPIED_RULES}, a copy of an earlier rollbook's rules. "
            "Run `rollbook init . --force`; if that keeps your Snakefile, move your own rules into "
            "Snakefile.new and put that in its place"
        )


def _copy(template: Path, folder: Path) -> list[str]:
    """Copy the template, name on stderr each edited file that stays, and list those written."""
    has_record = (folder / RECORD).exists()
    record = read_json(folder / RECORD) if has_record else {}
    if not isinstance(record, dict):
        raise UsageError(f"{folder / RECORD} is damaged; restore it or delete it")
    new = {
        name: _digest(template / name) for part in WORKFLOW[:3] for name in _files(template, part)
    }
    unedited = {name: (None, record.get(name), digest) for name, digest in new.items()}
    edited = [name for name in new if _digest(folder / name) not in unedited[name]]
    if not has_record and (folder / _COPIED_RULES).exists():  # then edits cannot be told
        for name in edited:
            print(f"kept {folder / name} as {_set_aside(folder / name).name}", file=sys.stderr)
        edited = []
    settings = (name for part in ("profiles", *SETTINGS) for name in _files(template, part))
    written = [name for name in new if name not in edited]
    written += [name for name in settings if not (folder / name).exists()]
    for name in written:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template / name, folder / name)
    for name in edited:
        beside = folder / f"{name}.new"
        if new[name] != record.get(name) and _digest(beside) in (None, record.get(f"{name}.new")):
            shutil.copyfile(template / name, beside)
            record[f"{name}.new"] = new[name]
        hint = f"; rollbook's new one is {beside.name}" if _digest(beside) == new[name] else ""
        print(f"kept your {folder / name}{hint}", file=sys.stderr)
    for name in _files(folder, "workflow"):
        if name not in new and _digest(folder / name) == record.get(name):
            (folder / name).unlink()  # rollbook wrote it, and has it no longer
    write_json(folder / RECORD, record | {name: new[name] for name in new if name not in edited})
    return [*written, RECORD]


def _set_aside(file: Path) -> Path:
    names = (file.with_name(f"{file.name}.old{number or ''}") for number in itertools.count())
    return file.rename(next(name for name in names if not name.exists()))


def _files(root: Path, part: str) -> list[str]:
    files = [root / part, *sorted((root / part).rglob("*"))]
    kept = (file for file in files if file.is_file() and "__pycache__" not in file.parts)
    return [file.relative_to(root).as_posix() for file in kept if file.suffix != ".new"]


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file.is_file() else None


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
