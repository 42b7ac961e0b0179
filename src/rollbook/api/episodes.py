"""Collect, simulate, generate, render, validate and derive datasets at plain paths."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.api.inputs import distinct_sources, name_of, named_paths, run_if_valid
from rollbook.artifacts.manifest import Manifest
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.places import PathLike
from rollbook.core.settings import Settings
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.checks.report import Report, saved_findings
from rollbook.data.fields import FieldsLike
from rollbook.data.opening import format_at, open_dataset
from rollbook.data.remote.fetching import fetched
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.collect_config import CollectConfig
from rollbook.sim.generate.config import GenerateConfig
from rollbook.sim.generate.demonstrations import tasks_in
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.sim.simulate.survey import task_to_render
from rollbook.stages.artifact import Artifact
from rollbook.stages.collect import COLLECT
from rollbook.stages.dataset_stage import dataset_stages
from rollbook.stages.derive import DERIVE, DeriveConfig
from rollbook.stages.generate import GENERATE
from rollbook.stages.render import RENDER, fit_cameras, listed_cameras
from rollbook.stages.simulate import SIMULATE
from rollbook.stages.validate import VALIDATE


def collect(
    task: str,
    out: PathLike,
    config: CollectConfig | None = None,
    *,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Gather an expert's successful episodes.

    Args:
        task: The name of a task that has an expert.
        out: The store to write.
        config: How many episodes to gather, and how.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    return COLLECT.job(task, config or CollectConfig(), Path(out)).run(workers=workers, force=force)


def simulate(
    path: PathLike,
    out: PathLike,
    config: SimulateConfig | None = None,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Simulate recorded demonstrations into a store, with a report on how each replays.

    Args:
        path: An HDF5 file of robosuite, robomimic or LIBERO, or a folder of them.
        out: The store to write. It holds one task, which `config` must name if there are several.
        config: Whether the recorded states are visited, or the actions are played.
        validation: The limits of the checks that the dataset must pass.
        fields: Which of a dataset's fields mean what, where its files do not say.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    jobs = SIMULATE.jobs(Artifact.source(path, fields), config or SimulateConfig(), Path(out))
    if len(jobs) > 1:
        raise UsageError(f"a store holds one task; name one of {', '.join(jobs)} with --task")
    (job,) = jobs.values()
    return run_if_valid(job, validation, force=force, strict=False, workers=workers)


def generate(
    stores: Sequence[PathLike] | PathLike,
    out: PathLike,
    config: GenerateConfig | None = None,
    *,
    validation: ValidateConfig | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Make many episodes of a few demonstrations, by playing their segments in new starts.

    Args:
        stores: One or more datasets of demonstrations, such as `collect` and `simulate` write.
        out: The store to write. It holds one task, which `config` must name if there are several.
        config: How many episodes to make, and how.
        validation: The limits of the checks that the demonstrations must pass.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    config = config or GenerateConfig()
    sources = distinct_sources([stores] if isinstance(stores, PathLike) else stores)
    found = tasks_in([open_dataset(source.described) for source in sources])
    if not config.task and len(found) != 1:
        problem = f"are of {', '.join(found)}" if found else "name no task that is registered"
        raise UsageError(f"the demonstrations {problem}; name the one to generate with --task")
    names = [name_of(source.path) for source in sources]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    named = dict(zip(names, sources, strict=True))
    job = GENERATE.job(named, config.task or found[0], config, Path(out))
    return run_if_valid(job, validation, force=force, strict=False, workers=workers)


def render(
    store: PathLike,
    out: PathLike,
    config: RenderConfig | None = None,
    *,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Write episodes as a store with camera frames for every step.

    Args:
        store: A dataset in any format, whose episodes are of one registered task and each have a
            seed, an initial state or recorded states.
        out: The store to write.
        config: Which pictures to take.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    config, path = config or RenderConfig(), fetched(store)
    unknown = set(config.cameras) - listed_cameras() - {MAIN_CAMERA, *config.placements}
    if unknown and not path.exists():
        fault = unknown_name("camera", min(unknown), listed_cameras())
        raise UsageError(f"{path} does not exist; for the built-in tasks: {fault}")
    source = Artifact.at(path) if format_at(path).is_own else Artifact.source(path)
    task = task_to_render(open_dataset(path))
    config = fit_cameras(task, config, is_own_choice="cameras" in config.model_fields_set)
    return RENDER.job(source, task, config, Path(out)).run(workers=workers, force=force)


def save_validation(
    path: PathLike,
    out: PathLike,
    config: ValidateConfig | None = None,
    *,
    fields: FieldsLike = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Write the report of a dataset that passes validation, or raise its findings."""
    job = VALIDATE.job(Artifact.source(path, fields), config or ValidateConfig(), Path(out))
    return job.run(workers=workers, force=force)


def derive(
    datasets: Sequence[PathLike] | Mapping[str, PathLike],
    out: PathLike,
    config: DeriveConfig | None = None,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    force: bool = False,
) -> Manifest:
    """Filter, transform and merge datasets, as an entry under `datasets:` does.

    Args:
        datasets: Their paths, or their paths by the names that `config` knows them by. Without
            names, each is known by that of its folder.
        out: The folder to write: a zarr buffer, or a selection if episodes are only chosen or
            relabelled. A selection is read through its inputs, so keep those.
        config: Which episodes stay, and what is done to them.
        validation: The limits of the checks that the datasets must pass. They need not pass
            those under `without_findings`.
        fields: Which of a dataset's fields mean what, where its files do not say.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    if not datasets or isinstance(datasets, PathLike):
        raise UsageError("give a list of one or more datasets")
    pairs = datasets.items() if isinstance(datasets, Mapping) else (("", p) for p in datasets)
    named = [each for name, path in pairs for each in named_paths(name, path, fields)]
    if len(dict(named)) < len(named):
        raise UsageError("two of the datasets have one name; give each its own, as NAME=PATH")
    sources = {name: Artifact.source(path) for name, path in named}
    config = config or DeriveConfig()
    if not config.reads_reports:
        return run_if_valid(DERIVE.job(sources, config, Path(out)), validation, force=force)
    limits = (validation or ValidateConfig()).accepting(config.without_findings)
    with tempfile.TemporaryDirectory() as scratch:
        checks = [
            VALIDATE.job(source, limits, Path(scratch, str(number)))
            for number, source in enumerate(sources.values())
        ]
        for name, check in zip(sources, checks, strict=True):
            check.run()
            if findings := saved_findings(check.out):
                print(f"{name}:\n{Report(name, findings, ()).describe_findings()}", file=sys.stderr)
        gates = [check.artifact for check in checks]
        return DERIVE.job(sources, config, Path(out), gates).run(force=force)


def run_stage(
    name: str,
    dataset: PathLike,
    out: PathLike,
    config: Settings | Mapping[str, Any] | None = None,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    force: bool = False,
) -> Manifest:
    """Validate a dataset, and run a stage of your own on it.

    Args:
        name: The name of a stage that was given to `register_stage`.
        dataset: A dataset in any format.
        out: The folder to write.
        config: The stage's parameters.
        validation: The limits of the checks that the datasets must pass.
        fields: Which of a dataset's fields mean what, where its files do not say.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    if (stage := dataset_stages().get(name)) is None:
        raise unknown_name("stage", name, dataset_stages())
    job = stage.job(Artifact.source(dataset, fields), stage.config.parse(config or {}), Path(out))
    return run_if_valid(job, validation, force=force)
