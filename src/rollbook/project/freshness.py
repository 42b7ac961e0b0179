"""Which of a project's artifacts are current: whole, and made of the bytes that are there now."""

import functools
from collections.abc import Iterator
from pathlib import Path

from rollbook.artifacts.manifest import Origin, merged, read_manifest
from rollbook.artifacts.ownership import damage
from rollbook.artifacts.places import leads_to
from rollbook.core.errors import DataError
from rollbook.stages.artifact import Artifact
from rollbook.stages.job import Job
from rollbook.stages.reuse import outdated_read


class Freshness:
    """Judges artifacts as they are when it is first asked about them."""

    def __init__(self, *, checks_digests: bool = False) -> None:
        """With `checks_digests` it reads every file, and otherwise only looks at their sizes."""
        self._checks_digests = checks_digests
        self._faults: dict[tuple[Path, str], str | None] = {}
        self._waits: dict[tuple[Path, str], list[Path]] = {}
        self._chain = functools.cache(self._read_chain)

    def is_current(self, job: Job) -> bool:
        """Whether a run has nothing to do for it."""
        return not (self.fault(job) or self.waits_for(job))

    def fault(self, job: Job) -> str | None:
        """Say why its artifact is stale, whatever a run will make of its inputs."""
        if (name := (job.out, job.artifact.key)) not in self._faults:
            self._faults[name] = next(self._find_faults(job), None)
        return self._faults[name]

    def waits_for(self, job: Job) -> list[Path]:
        """List its inputs that are not current. Built again, they may come out with other bytes."""
        if (name := (job.out, job.artifact.key)) not in self._waits:
            makers = filter(None, (each.maker for each in job.upstream))
            self._waits[name] = [maker.out for maker in makers if not self.is_current(maker)]
        return self._waits[name]

    def _find_faults(self, job: Job) -> Iterator[str]:
        if not job.artifact.manifest.exists():
            yield "not built yet"
        if fault := damage(job.out, checks_digests=self._checks_digests):
            yield f"damaged: {fault}"
        built = read_manifest(job.out)
        if fault := outdated_read(job, built):
            yield fault
        stage = job.stage
        if stage.refers_to_inputs(job) and not leads_to(
            job.out, [each.path for each in stage.datasets_of(job)]
        ):
            yield "an input that it refers to has moved"
        if self.waits_for(job):
            return
        try:
            chains = [self._chain(each.path, each.key, each.is_outside) for each in job.upstream]
        except DataError as error:
            yield str(error)
            return
        if built.upstream != job.recipe.upstream:
            yield "its inputs were validated with other parameters"
        for each, chain, digest in zip(job.upstream, chains, built.upstream_digests, strict=True):
            if chain[each.key].digest != digest:
                yield f"it was made from other bytes than {each.path} holds now"
        if merged(chains) != built.lineage:
            yield "its inputs were built again from other bytes"

    @staticmethod
    def _read_chain(path: Path, key: str, is_outside: bool) -> dict[str, Origin]:
        return Artifact(path, key, is_outside).chain(checks_files=False)
