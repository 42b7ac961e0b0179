"""One run of one stage: its key, and the building of its artifact."""

import dataclasses
import functools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pydantic_core import to_jsonable_python

from rollbook.artifacts.kept_work import NO_WORK, KeptWork
from rollbook.artifacts.manifest import (
    FORMAT_VERSION,
    Manifest,
    Recipe,
    manifest_path,
    merged,
    read_manifest,
)
from rollbook.artifacts.ownership import check_holds_no_last_copy, mark
from rollbook.artifacts.places import places_behind, write_places
from rollbook.artifacts.staging import finish, link_tree, set_aside, staged
from rollbook.artifacts.trash import to_trash
from rollbook.core import plugins
from rollbook.core.digests import KEY_LENGTH, code_digest, content_digest, digest_files, digest_of
from rollbook.core.errors import (
    DataError,
    FindingsError,
    MissingPartError,
    UsageError,
    explain_missing_dependency,
)
from rollbook.core.needs import Needs
from rollbook.core.reads import ledger
from rollbook.core.reads.source import code_of
from rollbook.core.registry import FORMATS, TASKS
from rollbook.core.versions import planned_version, require_version
from rollbook.stages import reuse
from rollbook.stages.artifact import Artifact
from rollbook.stages.keeping import describe_work, open_work
from rollbook.stages.stage import Stage
from rollbook.stages.tracking import Inputs, UsersFiles


class _Result(NamedTuple):
    summary: dict[str, Any]
    libraries: dict[str, str]
    reads: dict[str, str]
    files: dict[str, str] | None = None  # their digests, if those are known already


@dataclass(frozen=True)
class Job:
    """A stage with its parameters and inputs."""

    stage: Stage
    out: Path
    params: Mapping[str, Any]
    inputs: tuple[Artifact, ...] = ()  # read by the stage
    gates: tuple[Artifact, ...] = ()  # validation reports that must have passed before it starts
    # Arguments that stay out of the key, since the rest of the recipe settles them.
    hints: Mapping[str, Any] = field(default_factory=dict)
    version: int | None = None  # of the format or the agent that does its work
    libraries: tuple[str, ...] = ()  # likewise
    tasks: tuple[str, ...] = ()  # whose simulators it runs
    simulators: tuple[str, ...] = ()  # packages whose versions are part of the key
    # The versions of those that its data needs in place of the installed ones.
    pinned: Mapping[str, str] = field(default_factory=dict)
    plugins: tuple[Path, ...] = ()  # users' code that it runs
    folders: tuple[Path, ...] = ()  # users' files that it reads, such as a model's weights
    runs_commands: bool = False  # it trains or plays an agent through a user's shell command
    code: tuple[Path, ...] = ()  # users' files and folders that its commands run
    conda: str | None = None  # the environment of its commands
    needs: Needs = Needs()  # noqa: RUF009 - it is frozen
    parts: tuple["Job", ...] = ()  # that do its work for it, and leave no trace in its artifact
    whole: "Job | None" = None  # the job that it is a part of
    planned: int = 0  # the most episodes that the plan expects, if it has split the job

    def __post_init__(self) -> None:
        """Any job that reads a source in a user's format runs that user's code."""
        formats = (each.format for each in self.inputs)
        plugins = dict.fromkeys((*self.plugins, *FORMATS.plugins_of(formats)))
        object.__setattr__(self, "plugins", tuple(plugins))

    @property
    def upstream(self) -> tuple[Artifact, ...]:
        """The inputs and the validation reports, which must exist before the job starts."""
        return self.inputs + self.gates

    def ancestors(self) -> Iterator["Job"]:
        """Yield the project's jobs that its inputs come from, each once and the nearest first."""
        waiting, visited = [self], set[Path]()
        while waiting:
            for maker in filter(None, (each.maker for each in waiting.pop(0).inputs)):
                if maker.out not in visited:
                    visited.add(maker.out)
                    waiting.append(maker)
                    yield maker

    def simulating(self, tasks: Sequence[str]) -> "Job":
        """Give the job with the simulators of `tasks`, and the code of users' own, in its key."""
        known = list(filter(None, map(TASKS.find, tasks)))
        packages = {name for task in known for name in task.packages}
        assets = {task.assets() for task in known if task.assets}
        pins = (pin for job in (*self.ancestors(), self) for pin in job.pinned.items())
        return dataclasses.replace(
            self,
            pinned={package: version for package, version in pins if package in packages},
            folders=(*self.folders, *filter(None, assets)),
            tasks=tuple(tasks),
            simulators=tuple(sorted(packages.union(self.simulators))),
            plugins=(*self.plugins, *TASKS.plugins_of(tasks)),
        )

    @functools.cached_property
    def recipe(self) -> Recipe:
        """The values that decide what the job makes, and so its key."""
        code = code_of(self.plugins)
        version = f"{self.stage.version}.{self.version}" if self.version else self.stage.version
        files = list(self._declared.values())
        users = digest_of([code.digest, *files])[:KEY_LENGTH]
        fields = [each.fields.model_dump(exclude_defaults=True) for each in self.inputs]
        return Recipe(
            stage=self.stage.name,
            role=self.stage.role,
            gates=len(self.gates),
            params=to_jsonable_python(
                {**self.params, **({"fields": fields} if any(fields) else {})}
            ),
            upstream=[artifact.key for artifact in self.upstream],
            source=f"v{version}+{users}" if self.plugins or files else f"v{version}",
            simulators=code.packages
            | {n: self.pinned.get(n) or _planned(n) for n in self.simulators},
        )

    @functools.cached_property
    def artifact(self) -> Artifact:
        """What the job makes."""
        return Artifact(self.out, self.recipe.key, tasks=self.tasks, maker=self)

    @property
    def work_key(self) -> str:
        """Name the work that an interrupted try leaves. Jobs that only end differently share it."""
        work = self.stage.main_work(self.recipe)
        return digest_of([work, self.recipe.inputs])[:KEY_LENGTH] if work else self.recipe.key

    def run(
        self,
        *,
        workers: int = 1,
        scratch: Path | None = None,
        kept: Path | None = None,
        force: bool = False,
        is_idle: bool = False,
    ) -> Manifest:
        """Build the artifact and swap it in. On any failure, what was there stays.

        Args:
            workers: Processes or threads, for a stage that can use several.
            scratch: The folder to build in, for a project's job. By default, beside `out`.
            kept: The folder in which a project's jobs keep their work on each episode.
            force: Replace a folder even if it holds what cannot be built again.
            is_idle: Leave only a manifest, for a part that its whole will not need.

        """
        self._check_out_is_apart()
        for package, version in self.pinned.items():
            require_version(package, version)
        stage = self.stage
        with staged(self.out, scratch=scratch, force=force, keeps=stage.is_precious) as folder:
            # A part's work goes by the checksums of what it read, and its whole checks the files.
            is_checked_later = stage.checks_inputs or bool(stage.keeps_work and self.whole)
            inputs = Inputs(self.upstream, checks_files=not is_checked_later)
            if stage.role != "check":  # whose gate is the proof of an earlier dataset
                self._check_gates(inputs.digests)
            if not (force or scratch):
                check_holds_no_last_copy(self.out, self.recipe, merged(inputs.chains))
            if (same := reuse.reusable(self)) and not same.faults(self.out):
                link_tree(self.out, folder)
                manifest_path(folder, same.key).unlink()
                result = _Result(same.summary, same.libraries, same.reads, same.files)
            elif is_idle:
                result = _Result({}, {}, {})
            else:
                result = self._compute_keeping(folder, inputs, workers, kept)
            if stage.refers_to_inputs(self):
                paths = [each.path for each in stage.datasets_of(self)]
                write_places(folder, self.out, paths, in_project=scratch is not None)
            return self._finish(folder, inputs, result, self.recipe)

    @functools.cached_property
    def _declared(self) -> dict[Path, str]:
        """The digests of the users' files that are in the key."""
        return self._digest_declared()

    @property
    def library_versions(self) -> dict[str, str]:
        """The versions that its manifest records."""
        return _versions((*self.stage.libraries, *self.libraries))

    def _digest_declared(self) -> dict[Path, str]:
        folders = {path: content_digest(path) for path in self.folders}
        return folders | {path: code_digest(path) for path in self.code}

    def _compute_keeping(
        self, folder: Path, inputs: Inputs, workers: int, kept: Path | None
    ) -> _Result:
        """Call the stage with the work that earlier jobs have kept, and keep its own."""
        if not (kept and self.stage.keeps_work):
            return self._compute(folder, inputs, workers, NO_WORK)
        with closing(open_work(self, kept, inputs.digests)) as work:
            try:
                result = self._compute(folder, inputs, workers, work)
            except FindingsError:  # all episodes were checked, and most will stay as they are
                if not (self.plugins or inputs.first_changed()):
                    work.save(describe_work(self, None, {}, {}))
                raise
            reads = {k: v for table in work.used for k, v in table.about["reads"].items()}
            reads = dict(sorted((reads | result.reads).items()))
            mark(folder)
            files = digest_files(folder, known=work.known_digests())
            work.save(describe_work(self, inputs.digests, reads, files))
        return result._replace(reads=reads, files=files)

    def _compute(self, folder: Path, inputs: Inputs, workers: int, work: KeptWork) -> _Result:
        """Call the stage, and fail if anything that it read has changed meanwhile."""
        stage, parts = self.stage, dict[Path, Manifest]()
        known = (each.path for each in self.upstream)
        users = UsersFiles(folder, self.plugins, [self.out, *known, *self._declared])
        options = {**self.hints, **({"workers": workers} if stage.takes_workers else {})}
        if stage.resumes:
            options["resume"] = users.resume(self.work_key, inputs, keeps=stage.is_precious)
        else:
            users.start()
        if earlier := reuse.with_same_main_work(self, inputs.digests):
            options["earlier"] = self.out
        if stage.is_incremental and "span" not in self.params:
            if (earlier := reuse.earlier_store(self)) and earlier.faults(self.out):
                earlier = None
            parts = {
                p.out: built
                for p in self.parts
                if (built := reuse.finished_part(p, inputs.digests))
            }
            options |= {"earlier": self.out if earlier else None, "parts": list(parts)}
        paths, params = [artifact.described for artifact in self.inputs], dict(self.params)
        if stage.keeps_work:
            options["work"] = work
            params.pop("span", None)
        try:
            with (
                explain_missing_dependency(),
                self._ending_processes(),
                ledger.keeping(users.journal),
                plugins.blaming_plugins(),
            ):
                summary = stage.run(folder, *paths, **params, **options)
        except Exception:
            if path := inputs.first_changed():  # which is then the likely cause
                raise DataError(_changed_meanwhile(path)) from None
            raise
        reads, edited = users.finish(runs_commands=self.runs_commands)
        for taken_over in filter(None, (earlier, *parts.values())):
            reads = taken_over.reads | reads
        result = _Result(summary, self.library_versions, reads)
        edited += [
            p for p, digest in self._digest_declared().items() if digest != self._declared[p]
        ]
        if (changed_input := inputs.first_changed()) or edited:
            if stage.resumes:
                shutil.rmtree(to_trash(options["resume"]), ignore_errors=True)
            self._refuse(folder, inputs, result, changed_input or edited[0], not changed_input)
        return result

    def _ending_processes(self) -> AbstractContextManager[None]:
        """Only users' code starts processes that could outlive the job."""
        if not self.plugins:
            return nullcontext()
        from rollbook.core.processes import ending_new_processes

        return ending_new_processes()

    def _refuse(
        self, folder: Path, inputs: Inputs, result: _Result, path: Path, has_true_lineage: bool
    ) -> NoReturn:
        """Fail a job whose `path` has changed. What took long to make is kept beside `out`."""
        message = _changed_meanwhile(path)
        if path in self.code:
            message += ". If its own commands write there, let them write into {out}"
        if self.stage.is_precious:
            if has_true_lineage:  # with a manifest it can be evaluated, under a key of its own
                source = f"{self.recipe.source}+edited"
                self._finish(
                    folder, inputs, result, self.recipe.model_copy(update={"source": source})
                )
            message += f". What the job made is kept in {set_aside(folder, self.out)}"
        raise DataError(message)

    def _finish(self, folder: Path, inputs: Inputs, result: _Result, recipe: Recipe) -> Manifest:
        """Write the manifest."""
        is_original = self.stage.role == "original"
        finish(folder, is_original=is_original)
        files = result.files or digest_files(folder)
        if is_original:  # no recipe tells two of these apart
            content = {"content": digest_of(files)[:KEY_LENGTH]}
            recipe = recipe.model_copy(update={"params": recipe.params | content})
        manifest = Manifest(
            **recipe.model_dump(),
            **result._replace(files=files)._asdict(),
            format_version=FORMAT_VERSION,
            upstream_digests=inputs.digests,
            lineage=merged(inputs.chains),
        )
        manifest.write(folder)
        return manifest

    def _check_out_is_apart(self) -> None:
        out = self.out.resolve()
        for path in (p for each in self.upstream for p in (each.path, *places_behind(each.path))):
            source = path.resolve()
            if out.is_relative_to(source) or source.is_relative_to(out):
                raise UsageError(f"{self.out} overlaps the input {path}; write elsewhere")

    def _check_gates(self, digests: list[str]) -> None:
        for gate in self.gates:
            if not set(digests).issuperset(read_manifest(gate.path).upstream_digests[:1]):
                raise DataError(
                    f"{gate.path} vouches for other bytes than are stored now; start the run again"
                )


def _changed_meanwhile(path: Path) -> str:
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{shown} changed while the job ran, so nothing was replaced; run it again"


@functools.cache
def _planned(package: str) -> str:
    if (version := planned_version(package)) is None:
        raise MissingPartError.of(package)
    return version


@functools.cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    with explain_missing_dependency():
        return {package: metadata.version(package) for package in packages}
