"""Whether the artifact that a job is about to replace can serve again, whole or in part."""

from contextlib import suppress
from typing import TYPE_CHECKING

from rollbook.artifacts.manifest import Manifest, Origin, Recipe, merged, read_manifest
from rollbook.artifacts.ownership import damage
from rollbook.core import plugins
from rollbook.core.digests import digest_of
from rollbook.core.errors import DataError
from rollbook.core.reads.digests import changed
from rollbook.stages.keeping import without_counts

if TYPE_CHECKING:
    from rollbook.stages.job import Job


def outdated_read(job: "Job", built: Manifest) -> str | None:
    """Say which of the users' files that went into an artifact is no longer as it was."""
    if job.plugins and built.format_version < 2:
        return "the files that your code read were not recorded"
    return next((f"{name} has changed" for name in changed(built.reads)), None)


def reusable(job: "Job", *, even_if_current: bool = False) -> Manifest | None:
    """Give the manifest at `out`, if the job would read the same bytes as that one did.

    An artifact that is current is only run for because somebody wants it computed again. So
    it does not count, unless `even_if_current`.
    """
    reads, recipe = job.stage.reads_lineage, job.recipe
    with suppress(DataError):
        built = read_manifest(job.out)
        if (
            built.model_copy(update={"upstream": recipe.upstream, "gates": recipe.gates}).key
            != recipe.key
        ):
            return None
        chains = [each.chain(checks_files=False) for each in job.upstream]
        digests = [c[each.key].digest for c, each in zip(chains, job.upstream, strict=True)]
        if built.upstream == recipe.upstream and built.lineage == merged(chains):
            is_alike = even_if_current
        else:
            count = len(job.inputs)  # the bytes of a gate go into no artifact
            is_alike = (
                reads != "all"
                and len(built.inputs) == count
                and built.upstream_digests[:count] == digests[:count]
                and (reads != "views" or _views([built.lineage]) == _views(chains))
            )
        if is_alike and _has_same_reads(job, built) and not damage(job.out):
            return built
    return None


def earlier_store(job: "Job") -> Manifest | None:
    """Give the manifest at `out`, if it is this job's but for the number of episodes."""
    with suppress(DataError):
        built = read_manifest(job.out)
        is_alike = built.libraries == job.library_versions
        # With an equal key, somebody wants it computed again.
        is_alike &= built.key != job.recipe.key and is_same_series(built, job.recipe)
        if is_alike and _has_same_reads(job, built):
            return built
    return None


def with_same_main_work(job: "Job", digests: list[str]) -> Manifest | None:
    """Give the manifest at `out`, if this job has only to finish that artifact differently."""
    if (work := job.stage.main_work(job.recipe)) is None:
        return None
    with suppress(DataError):
        built, count = read_manifest(job.out), len(job.inputs)
        # With an equal key, somebody wants it computed again.
        is_alike = built.key != job.recipe.key and built.stage == job.stage.name
        if is_alike and job.stage.main_work(built) == work:
            is_alike = built.upstream_digests[:count] == digests[:count]
            if is_alike and _has_same_reads(job, built) and not built.faults(job.out):
                return built
    return None


def finished_part(job: "Job", digests: list[str]) -> Manifest | None:
    """Give the manifest of a part that holds episodes, and is current."""
    with suppress(DataError):
        built = read_manifest(job.out)
        is_current = (built.key, built.upstream_digests) == (job.recipe.key, digests)
        if is_current and built.summary and not outdated_read(job, built):
            return None if built.faults(job.out) else built
    return None


def _has_same_reads(job: "Job", built: Manifest) -> bool:
    """What a script or a notebook has read before it called rollbook cannot be known."""
    return not (any(map(plugins.is_script, job.plugins)) or outdated_read(job, built))


def is_same_series(first: Recipe, second: Recipe) -> bool:
    """Whether two recipes differ only in their inputs, and in how many episodes they ask for."""

    def series_of(recipe: Recipe) -> object:
        return recipe.stage, recipe.source, recipe.simulators, without_counts(recipe.params)

    return series_of(first) == series_of(second)


def _views(chains: list[dict[str, Origin]]) -> set[str]:
    """Name the ways in which the data was drawn and transformed."""
    origins = (origin for chain in chains for origin in chain.values())
    return {digest_of(each.params) for each in origins if each.role in ("rendering", "transform")}
