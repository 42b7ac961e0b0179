"""What a project remembers between runs, beside Snakemake's own state. All of it may be deleted."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from rollbook.core.digests import digest_of

STATE = Path(".snakemake/rollbook")
KEPT_WORK = STATE / "kept"  # each job's table of its work on each episode


class Note:
    """One fact that can hold for any artifact, which is named by its manifest's path."""

    def __init__(self, name: str) -> None:
        self._folder = STATE / name

    def add(self, manifests: Iterable[Path]) -> None:
        """Note that it holds for these."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for manifest in manifests:
            self._file(manifest).touch()

    def clear(self) -> None:
        """Forget it for all."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def __contains__(self, manifest: Path) -> bool:
        return self._file(manifest).exists()

    def _file(self, manifest: Path) -> Path:
        return self._folder / digest_of(manifest.as_posix())[:32]


BUILT = Note("built")  # the workflow made it, and nobody by hand
REFUSED = Note("refused")  # this validation has failed
# The run has a job for it only because an input is built again, perhaps to the same bytes.
CONDITIONAL = Note("conditional")


def stamp(name: str, value: str) -> Path:
    """Give a file that is as new as the last change of `value`. Snakemake goes by file times."""
    file = STATE / "stamps" / digest_of(name)[:32]
    if not file.exists() or file.read_text() != value:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(value)
    return file
