"""Set up a new project folder, or renew the workflow in one."""

import hashlib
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
_FIRST_RELEASE = Path(__file__).with_name("first_release.json")  # which wrote no such record


def init_project(folder: Path | str, *, force: bool = False) -> bool:
    """Write the workflow and its parameters, and set up git and DVC. Tell if git has a commit.

    With `force`, it adds to a folder that holds files. It then renews the workflow's files, apart
    from those that were edited, and keeps `params.yaml`, the profiles and all settings.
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


def _copy(template: Path, folder: Path) -> list[str]:
    """Copy the template, name on stderr each edited file that stays, and list those written."""
    record = read_json(folder / RECORD if (folder / RECORD).exists() else _FIRST_RELEASE)
    if not isinstance(record, dict):
        raise UsageError(f"{folder / RECORD} is damaged; restore it or delete it")
    new = {
        name: _digest(template / name) for part in WORKFLOW[:3] for name in _files(template, part)
    }
    retired = [name for name in _files(folder, "workflow") if name in record and name not in new]
    edited = [
        n for n in (*new, *retired) if _digest(folder / n) not in (None, record.get(n), new.get(n))
    ]
    if set(retired) & set(edited) and _digest(folder / "Snakefile") != new["Snakefile"]:
        edited.append("Snakefile")  # a new one would no longer include the edited rules
    settings = (name for part in ("profiles", *SETTINGS) for name in _files(template, part))
    written = [name for name in new if name not in edited]
    written += [name for name in settings if not (folder / name).exists()]
    for name in written:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template / name, folder / name)
    for name in dict.fromkeys(edited):
        beside = folder / f"{name}.new"
        is_outdated = name in new and new[name] != record.get(name)
        if is_outdated and _digest(beside) in (None, record.get(f"{name}.new")):
            shutil.copyfile(template / name, beside)
            record[f"{name}.new"] = new[name]
        hint = (
            f"; rollbook's new one is {beside.name}" if _digest(beside) == new.get(name, "") else ""
        )
        print(f"kept your {folder / name}{hint}", file=sys.stderr)
    for name in () if "Snakefile" in edited else set(retired) - set(edited):
        (folder / name).unlink()
    write_json(folder / RECORD, record | {name: new[name] for name in new if name not in edited})
    return [*written, RECORD]


def _files(root: Path, part: str) -> list[str]:
    files = [root / part, *sorted((root / part).rglob("*"))]
    kept = (file for file in files if file.is_file() and "__pycache__" not in file.parts)
    return [file.relative_to(root).as_posix() for file in kept if file.suffix != ".new"]


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file.is_file() else None


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
