"""Follow what a running job reads: find its users' files, and notice a change of any input."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rollbook.artifacts.manifest import Origin
from rollbook.artifacts.places import places_behind
from rollbook.artifacts.resuming import JOURNAL, resume_folder, retire
from rollbook.core.digests import KEY_LENGTH, FileState, digest_of, file_states
from rollbook.core.errors import RollbookError
from rollbook.core.reads import ledger
from rollbook.core.reads.digests import digest_now, kind_of, name_of
from rollbook.core.reads.source import code_of
from rollbook.core.registry import TASKS
from rollbook.data.opening import open_dataset
from rollbook.stages.artifact import Artifact


class Inputs:
    """A job's input datasets, as they were when it started."""

    def __init__(self, artifacts: Sequence[Artifact], *, checks_files: bool) -> None:
        self._artifacts, self._checks_files = artifacts, checks_files
        self._states = [self._state_of(each) for each in artifacts]  # before they are hashed
        self._behind = {each.path: _states_behind(each) for each in artifacts}
        self.chains = [each.chain(checks_files=checks_files) for each in artifacts]
        self.digests = [
            chain[each.key].digest for each, chain in zip(artifacts, self.chains, strict=True)
        ]

    @property
    def stamp(self) -> str:
        """Name their bytes, and when a source was last written: it may have been put back."""
        pairs = zip(self._artifacts, self._states, strict=True)
        times = [[s.written for s in state.values()] for each, state in pairs if each.is_outside]
        return digest_of([self.digests, times])

    def first_changed(self) -> Path | None:
        """Name a file that has been written, added or removed since, or else its dataset."""
        for artifact, before, chain in zip(self._artifacts, self._states, self.chains, strict=True):
            if (now := self._state_of(artifact)) == before:
                continue
            for file in sorted(before.keys() | now.keys()):
                if (
                    file not in before
                    or file not in now
                    or before[file].written != now[file].written
                ):
                    return file
            # A new link or mode changes no byte, but a copy can also keep a file's time and size.
            if not self._still_has(artifact, chain):
                return artifact.path
        return next((each.path for each in self._artifacts if self._has_lost_episodes(each)), None)

    def _has_lost_episodes(self, artifact: Artifact) -> bool:
        """Tell whether the episodes that a selection refers to have changed. Others may."""
        if (before := self._behind[artifact.path]) == _states_behind(artifact):
            return False
        with suppress(RollbookError):
            open_dataset(artifact.path)
            return False
        return bool(before)

    def _still_has(self, artifact: Artifact, chain: Mapping[str, Origin]) -> bool:
        with suppress(RollbookError, OSError):
            return artifact.chain(checks_files=self._checks_files) == chain
        return False

    @staticmethod
    def _state_of(artifact: Artifact) -> dict[Path, FileState]:
        return {file: state for path in artifact.paths for file, state in file_states(path).items()}


def _states_behind(artifact: Artifact) -> dict[Path, FileState]:
    paths = places_behind(artifact.path)
    return {file: state for path in paths for file, state in file_states(path).items()}


class UsersFiles:
    """The files that users' code reads during a job, which is built in the folder `staging`."""

    def __init__(self, staging: Path, plugins: Sequence[Path], known: Iterable[Path]) -> None:
        """`plugins` are in the job's key, and the `known` folders are accounted for otherwise."""
        self._staging, self._plugins, self._project = staging, plugins, Path.cwd()
        self._file = staging.parent / JOURNAL
        self._in_key = set(code_of(plugins).files)
        self.journal = ledger.Journal([staging.parent, *known], self._file)

    def start(self) -> None:
        """Begin a job that takes nothing over from an earlier try."""
        self._file.unlink(missing_ok=True)

    def resume(self, key: str, inputs: Inputs, *, keeps: bool) -> Path:
        """Begin a job, and give the folder with an earlier try's work.

        That is empty if a file which the try read has changed. If it `keeps`, the work of such a
        try, or of one with other parameters, is moved away and not deleted.
        """
        imported = sorted(ledger.with_imports({}, self._plugins).values()) if self._plugins else []
        name = f"{key}-{digest_of([inputs.stamp, imported])[:KEY_LENGTH]}"
        folder = resume_folder(self._staging.parent, name, keeps=keeps)
        if self.journal.reads()[1]:
            retire(folder, keeps=keeps)
            folder.mkdir()
        if not any(folder.iterdir()):
            self.start()
        return folder

    def finish(self, *, runs_commands: bool) -> tuple[dict[str, str], list[Path]]:
        """Give a manifest's `reads`, and the files that somebody changed while the job ran."""
        digests, changed = self.journal.reads(of_tasks_alone=not (self._plugins or runs_commands))
        plugins = list(self._plugins)
        for task in self.journal.tasks:
            digests = ledger.of_task(task) | digests
            plugins += [source.plugin for source in [TASKS.source_of(task)] if source]
        if not (digests or plugins):
            return {}, []
        reads = {
            name_of(path, self._project): digest
            for path, digest in ledger.with_imports(digests, plugins).items()
            # The key has a module as it is on disk, which need not be as it was imported.
            if not (
                kind_of(digest) == "python"
                and path.resolve() in self._in_key
                and digest == digest_now(path, "python")
            )
        }
        return dict(sorted(reads.items())), changed
