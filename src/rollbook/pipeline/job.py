"""One run of one stage: its key, and the building of its artifact."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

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
from rollbook.core.plugins import blaming_plugins
from rollbook.core.staging import resume_folder, staged
from rollbook.pipeline.content import content_digest
from rollbook.pipeline.source import code_of
from rollbook.pipeline.stages import STAGES

_COUNTS = ("episodes", "max_attempts")


class Artifact(NamedTuple):
    """A folder, and the key that it has once it is up to date."""

    path: Path
    key: str
    is_outside: bool = False  # a dataset that no job makes, whose key is the digest of its files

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
        """The file whose presence means "up to date"."""
        return manifest_path(self.path, self.key)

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
                "restore it, or delete it and build it again"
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
    parts: tuple["Job", ...] = ()  # that do its work for it, and leave no trace in its artifact

    @property
    def upstream(self) -> tuple[Artifact, ...]:
        """All that must exist before the job starts."""
        return self.inputs + self.gates

    @functools.cached_property
    def recipe(self) -> Recipe:
        """All that decides what the job makes."""
        code, version = code_of(self.plugins), STAGES[self.stage].version
        return Recipe(
            stage=self.stage,
            params=to_jsonable_python(self.params),
            upstream=[artifact.key for artifact in self.upstream],
            source=f"v{version}+{code.digest[:KEY_LENGTH]}" if self.plugins else f"v{version}",
            simulators=code.packages | _versions(self.simulators),
        )

    @functools.cached_property
    def artifact(self) -> Artifact:
        """What the job makes."""
        return Artifact(self.out, self.recipe.key)

    def run(
        self, *, workers: int = 1, scratch: Path | None = None, force: bool = False
    ) -> Manifest:
        """Build the artifact and swap it in. On any failure, what was there stays."""
        stage = STAGES[self.stage]
        self._check_out_is_apart()
        with (
            staged(self.out, scratch=scratch, force=force) as folder,
            needing_parts(),
            blaming_plugins(),
        ):
            lineage = self._check_upstream()
            digests = [lineage[artifact.key].digest for artifact in self.upstream]
            function = stage.function()
            options = {**self.hints, **({"workers": workers} if stage.parallel else {})}
            if stage.resumes:
                options["resume"] = resume_folder(folder, digest_of([self.recipe.key, digests]))
            if stage.grows:
                earlier = self.earlier()
                is_intact = earlier is not None and not earlier.faults(self.out)
                options["earlier"] = self.out if is_intact else None
                options["parts"] = [part.out for part in self.parts if part._is_made_of(digests)]
            paths = [artifact.path for artifact in self.inputs]
            summary = function(folder, *paths, **self.params, **options)
            manifest = Manifest(
                **self.recipe.model_dump(),
                upstream_digests=digests,
                lineage=lineage,
                libraries=_versions(stage.libraries),
                summary=summary,
                files=digest_files(folder),
            )
            manifest.write(folder)
        return manifest

    def earlier(self) -> Manifest | None:
        """Give the manifest at `out`, if it is this job's but for the number of episodes."""
        with suppress(DataError):
            built = read_manifest(self.out)
            is_alike = built.libraries == _versions(STAGES[self.stage].libraries)
            # With an equal key, somebody wants it computed again.
            if is_alike and built.key != self.recipe.key and is_same_series(built, self.recipe):
                return built
        return None

    def _is_made_of(self, digests: list[str]) -> bool:
        with suppress(DataError):
            built = read_manifest(self.out)
            is_current = (built.key, built.upstream_digests) == (self.recipe.key, digests)
            return is_current and not built.faults(self.out)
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
            if not set(digests).issuperset(read_manifest(gate.path).upstream_digests):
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


@functools.cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    with needing_parts():
        return {package: metadata.version(package) for package in packages}
