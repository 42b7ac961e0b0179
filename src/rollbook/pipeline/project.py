"""Set up a new project folder."""

import shutil
import subprocess
from pathlib import Path

from rollbook.core.errors import MissingPartError, RollbookError, UsageError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries these from the top of the repository; pyproject.toml lists them too.
WORKFLOW = ("Snakefile", "dvc.yaml", "workflow", "profiles")
SETTINGS = ("params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")


def init_project(folder: Path | str, *, force: bool = False) -> bool:
    """Write the workflow and its parameters, and set up git and DVC. Tell if git has a commit.

    With `force`, it adds to a folder that holds files. It then renews the workflow, and keeps
    `params.yaml`, the profiles and the settings of git and DVC.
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
    written = []
    for part in (*WORKFLOW, *SETTINGS):
        for file in _files(template / part):
            copy = folder / file.relative_to(template)
            is_users = part in (*SETTINGS, "profiles") or copy.resolve() == file.resolve()
            if not (is_users and copy.exists()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
                written.append(str(file.relative_to(template)))
    if not (folder / ".git").exists():
        for command in (["init", "--quiet"], ["add", "--force", "--", *written]):
            if (result := _git(folder, *command)).returncode:
                raise RollbookError(f"git {command[0]} failed in {folder}: {result.stderr.strip()}")
        _git(folder, "commit", "--message", "Start a rollbook project")  # needs git's user.name
    return _git(folder, "rev-parse", "HEAD").returncode == 0


def _files(path: Path) -> list[Path]:
    files = [path] if path.is_file() else sorted(path.rglob("*"))
    return [file for file in files if file.is_file() and "__pycache__" not in file.parts]


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
