"""One run of one stage: its key, and the building of its artifact."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from rollbook.core.errors import DataError, UsageError, needing_parts
from rollbook.core.manifest import (
    KEY_LENGTH,
    Manifest,
    Origin,
    Recipe,
    digest_files,
    digest_of,
    manifest_path,
    read_manifest,
)
from rollbook.core.needs import Needs
from rollbook.core.ownership import damage
from rollbook.core.plugins import blaming_plugins
from rollbook.core.staging import finish, link_tree, resume_folder, staged
from rollbook.data.fields import Described, Fields, described
from rollbook.pipeline.content import code_digest, content_digest
from rollbook.pipeline.source import code_of
from rollbook.pipeline.stages import STAGES

_COUNTS = ("episodes", "max_attempts")


class Artifact(NamedTuple):
    """A folder, and the key that it has once it is up to date."""

    path: Path
    key: str
    is_outside: bool = False  # a dataset that no job makes, whose key is the digest of its files
    fields: Fields = Fields()  # what its user says of a dataset, which is in its readers' keys

    @classmethod
    def outside(cls, path: Path) -> "Artifact":
        """Take somebody else's dataset as it is."""
        return cls(path, content_digest(path)[:KEY_LENGTH], is_outside=True)

    @classmethod
    def at(cls, path: Path) -> "Artifact":
        """Take a finished artifact as it is."""
        if not path.is_dir():
            raise UsageError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}")
        return cls(path, read_manifest(path).key)

    @property
    def manifest(self) -> Path:
        """The file that Snakemake knows it by."""
        return manifest_path(self.path, self.key)

    @property
    def described(self) -> Path | Described:
        """Its path, to be opened with its fields."""
        return described(self.path, self.fields)

    def is_current(self, *, checks_digests: bool = False) -> bool:
        """Whether it has its manifest, and each file the size or the digest that it had."""
        return self.manifest.exists() and not damage(self.path, checks_digests=checks_digests)

    def chain(self, *, checks_files: bool) -> dict[str, Origin]:
        """Make sure that the artifact is what its key names, and give it with its lineage."""
        if self.is_outside:
            digest = content_digest(self.path, fresh=True)
            if not digest.startswith(self.key):
                raise DataError(f"{self.path} changed during the run; start it again")
            return {self.key: Origin.outside(digest)}
        manifest = read_manifest(self.path)
        if manifest.key != self.key:
            raise DataError(f"{self.path} is out of date; build it first")
        if checks_files and (faults := manifest.faults(self.path)):
            raise DataError(
                f"{self.path} was changed after it was written ({faults[0]}); "
                "restore it, or build it again with `rollbook run --verify`"
            )
        return manifest.chain


@dataclass(frozen=True)
class Job:
    """A stage with its parameters and inputs."""

    stage: str
    out: Path
    params: Mapping[str, object]
    inputs: tuple[Artifact, ...] = ()  # read by the stage
    gates: tuple[Artifact, ...] = ()  # validation reports that must vouch for inputs
    # Arguments that stay out of the key, since the rest of the recipe settles them.
    hints: Mapping[str, object] = field(default_factory=dict)
    simulators: tuple[str, ...] = ()  # packages whose versions are part of the key
    plugins: tuple[Path, ...] = ()  # users' code that it runs
    folders: tuple[Path, ...] = ()  # users' files that it reads, such as a model's weights
    code: tuple[Path, ...] = ()  # users' files and folders that its commands run
    needs: Needs = Needs()  # noqa: RUF009 - it is frozen
    conda: str | None = None  # the environment of its commands
    parts: tuple["Job", ...] = ()  # that do its work for it, and leave no trace in its artifact

    @property
    def upstream(self) -> tuple[Artifact, ...]:
        """All that must exist before the job starts."""
        return self.inputs + self.gates

    @functools.cached_property
    def recipe(self) -> Recipe:
        """All that decides what the job makes."""
        code, version = code_of(self.plugins), STAGES[self.stage].version
        files = [*map(content_digest, self.folders), *map(code_digest, self.code)]
        users = digest_of([code.digest, *files])[:KEY_LENGTH]
        fields = [each.fields.model_dump(exclude_defaults=True) for each in self.inputs]
        return Recipe(
            stage=self.stage,
            params=to_jsonable_python(
                {**self.params, **({"fields": fields} if any(fields) else {})}
            ),
            upstream=[artifact.key for artifact in self.upstream],
            source=f"v{version}+{users}" if self.plugins or files else f"v{version}",
            simulators=code.packages | _versions(self.simulators),
        )

    @functools.cached_property
    def artifact(self) -> Artifact:
        """What the job makes."""
        return Artifact(self.out, self.recipe.key)

    def run(
        self,
        *,
        workers: int = 1,
        scratch: Path | None = None,
        force: bool = False,
        is_idle: bool = False,
    ) -> Manifest:
        """Build the artifact and swap it in. On any failure, what was there stays.

        A part `is_idle` if its whole will not need it. It then leaves only a manifest.
        """
        self._check_out_is_apart()
        with staged(self.out, scratch=scratch, force=force) as folder:
            lineage = self._check_upstream()
            digests = [lineage[artifact.key].digest for artifact in self.upstream]
            if (kept := self.reusable()) and not kept.faults(self.out):
                link_tree(self.out, folder)
                manifest_path(folder, kept.key).unlink()
                summary, libraries = kept.summary, kept.libraries
            else:
                with needing_parts(), blaming_plugins():
                    summary = {} if is_idle else self._fill(folder, digests, workers)
                kept, libraries = None, _versions(STAGES[self.stage].libraries)
            finish(folder)
            manifest = Manifest(
                **self.recipe.model_dump(),
                upstream_digests=digests,
                lineage=lineage,
                libraries=libraries,
                summary=summary,
                files=kept.files if kept else digest_files(folder),
            )
            manifest.write(folder)
        return manifest

    def reusable(self) -> Manifest | None:
        """Give the manifest at `out`, if only the keys upstream differ and no byte that it read."""
        reads, recipe = STAGES[self.stage].reads_lineage, self.recipe
        with suppress(DataError):
            built = read_manifest(self.out)
            # With an equal key, somebody wants it computed again.
            if (
                reads == "all"
                or built.key == recipe.key
                or len(built.upstream) != len(recipe.upstream)
            ):
                return None
            chains = [each.chain(checks_files=False) for each in self.inputs]
            digests = [
                chain[each.key].digest for chain, each in zip(chains, self.inputs, strict=True)
            ]
            is_alike = built.model_copy(update={"upstream": recipe.upstream}).key == recipe.key
            if reads == "views":
                is_alike &= _views([built.lineage]) == _views(chains)
            if (
                is_alike
                and built.upstream_digests[: len(digests)] == digests
                and not damage(self.out)
            ):
                return built
        return None

    def earlier(self) -> Manifest | None:
        """Give the manifest at `out`, if it is this job's but for the number of episodes."""
        with suppress(DataError):
            built = read_manifest(self.out)
            is_alike = built.libraries == _versions(STAGES[self.stage].libraries)
            # With an equal key, somebody wants it computed again.
            if is_alike and built.key != self.recipe.key and is_same_series(built, self.recipe):
                return built
        return None

    def _fill(self, folder: Path, digests: list[str], workers: int) -> dict[str, Any]:
        stage = STAGES[self.stage]
        options = {**self.hints, **({"workers": workers} if stage.parallel else {})}
        if stage.resumes:
            options["resume"] = resume_folder(folder, digest_of([self.recipe.key, digests]))
        if stage.grows:
            earlier = self.earlier()
            is_intact = earlier is not None and not earlier.faults(self.out)
            options["earlier"] = self.out if is_intact else None
            options["parts"] = [part.out for part in self.parts if part._is_made_of(digests)]
        paths = [artifact.described for artifact in self.inputs]
        before = [*map(code_digest, self.code)]
        summary: dict[str, Any] = stage.function()(folder, *paths, **self.params, **options)
        for path in (
            p for p, digest in zip(self.code, before, strict=True) if code_digest(p) != digest
        ):
            raise UsageError(
                f"{path} changed while the job ran; let the commands write into {{out}}, "
                "or name only their source files under `code`"
            )
        return summary

    def _is_made_of(self, digests: list[str]) -> bool:
        with suppress(DataError):
            built = read_manifest(self.out)
            is_current = (built.key, built.upstream_digests) == (self.recipe.key, digests)
            return is_current and bool(built.summary) and not built.faults(self.out)
        return False

    def _check_out_is_apart(self) -> None:
        out = self.out.resolve()
        for artifact in self.upstream:
            source = artifact.path.resolve()
            if out.is_relative_to(source) or source.is_relative_to(out):
                raise UsageError(f"{self.out} overlaps the input {artifact.path}; write elsewhere")

    def _check_upstream(self) -> dict[str, Origin]:
        """Make sure that the inputs are what their keys and gates name, and give their lineage."""
        checks_files = not STAGES[self.stage].checks_inputs
        chains = {each.key: each.chain(checks_files=checks_files) for each in self.upstream}
        inputs = {key: chain[key] for key, chain in chains.items()}
        digests = [origin.digest for origin in inputs.values()]
        for gate in self.gates:
            if not set(digests).issuperset(read_manifest(gate.path).upstream_digests[:1]):
                raise DataError(
                    f"{gate.path} vouches for other bytes than are stored now; "
                    "delete it to validate again"
                )
        return {key: each for chain in chains.values() for key, each in chain.items()} | inputs


def is_same_series(first: Recipe, second: Recipe) -> bool:
    """Whether two recipes differ only in their inputs, and in how many episodes they ask for."""

    def without_counts(recipe: Recipe) -> object:
        config = recipe.params.get("config")
        uncounted = config | dict.fromkeys(_COUNTS) if isinstance(config, dict) else config
        return recipe.stage, recipe.source, recipe.simulators, recipe.params | {"config": uncounted}

    return without_counts(first) == without_counts(second)


def _views(chains: list[dict[str, Origin]]) -> set[str]:
    return {digest_of(o.params) for chain in chains for o in chain.values() if o.stage == "render"}


@functools.cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    with needing_parts():
        return {package: metadata.version(package) for package in packages}
