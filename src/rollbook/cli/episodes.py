"""Commands that make episodes: collect, simulate, generate, render, derive, plugins' stages."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import rollbook
from rollbook.cli.flags import Flags
from rollbook.cli.matches import for_each_match
from rollbook.cli.options import Checks, FieldsFlag, For, Force, Json, Plugins, Workers, emit_built
from rollbook.core.machine import usable_cpus

if TYPE_CHECKING:
    from rollbook.rendering.config import RenderConfig
    from rollbook.sim.collect_config import CollectConfig
    from rollbook.sim.generate.config import GenerateConfig
    from rollbook.sim.simulate.config import SimulateConfig
    from rollbook.stages.dataset_stage import DatasetStage
    from rollbook.stages.derive import DeriveConfig

_MOST_NAMED = 5
OutStore = Annotated[Path, Option(help="The store to write.")]


def collect(
    task: Annotated[str, Argument(help="A built-in task, such as reach-v3, or a plugin's.")],
    *,
    out: OutStore,
    config: Annotated["CollectConfig", Flags()],
    workers: Workers = 1,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Gather successful expert episodes of one task."""
    manifest = rollbook.collect(task, out, config, workers=workers, force=force)
    text = "{episodes} episodes, {steps} steps; {successes} of {attempts} attempts succeeded"
    emit_built(as_json, out, manifest, text.format(**manifest.summary))


@for_each_match()
def simulate(
    path: Annotated[
        Path, Argument(help="An HDF5 file of robosuite, robomimic or LIBERO, or a folder of them.")
    ],
    *,
    out: OutStore,
    config: Annotated["SimulateConfig", Flags()],
    checks: Checks,
    fields: FieldsFlag = None,
    workers: Workers = 1,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Simulate recorded demonstrations, and report how each replays."""
    from rollbook.data.checks.replays import REPORT, REPORT_FILE, describe_report

    manifest = rollbook.simulate(
        path, out, config, validation=checks, fields=fields, workers=workers, force=force
    )
    lines = ["{episodes} episodes of {task}, {steps} steps".format(**manifest.summary)]
    if report := manifest.summary.get(REPORT):
        lines += [*describe_report(report), f"Each one's row is in {out / REPORT_FILE}."]
    emit_built(as_json, out, manifest, "\n".join(lines))


def generate(
    stores: Annotated[
        list[Path], Argument(help="Demonstrations, as `collect` or `simulate` writes them.")
    ],
    *,
    out: OutStore,
    config: Annotated["GenerateConfig", Flags()],
    checks: Checks,
    workers: Workers = 1,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Make many episodes of a few demonstrations, in new starts."""
    manifest = rollbook.generate(
        stores, out, config, validation=checks, workers=workers, force=force
    )
    summary = manifest.summary
    text = (
        "{episodes} episodes of {task} from {demonstrations} demonstrations, {steps} steps; "
        "{successes} of {attempts} attempts succeeded"
    ).format(**summary)
    if left_out := ", ".join(f"{count} {why}" for why, count in summary["left_out"].items()):
        text += f"\nDemonstrations that were not used: {left_out}"
    emit_built(as_json, out, manifest, text)


@for_each_match("store")
def render(
    store: Annotated[
        Path, Argument(help="A dataset of one task, whose episodes have seeds or states.")
    ],
    *,
    out: OutStore,
    consumer: For = None,
    flags: Annotated["RenderConfig", Flags(is_raw=True)],
    settings: Annotated[
        Path | None,
        Option(help="A YAML file with keys of `render`, such as your own cameras or a look."),
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, max=256, help="Number of cores to use.", show_default="all, up to 8"),
    ] = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Copy episodes, with camera frames for every step."""
    from rollbook.core.documents import read_yaml
    from rollbook.core.settings import merged
    from rollbook.sim.simulate.survey import task_to_render
    from rollbook.stages.render import config_for_consumer, fit_cameras

    from_file = rollbook.RenderConfig.parse(read_yaml(settings) if settings else {}, str(settings))
    config = rollbook.RenderConfig.parse(merged(from_file.model_dump(exclude_unset=True), flags))
    if consumer:
        task = task_to_render(rollbook.open_dataset(store))
        wanted = config_for_consumer(consumer, config.model_dump(exclude_unset=True), task=task)
        config = fit_cameras(task, wanted, is_own_choice="cameras" in config.model_fields_set)
    workers = workers or min(usable_cpus(), 8)
    manifest = rollbook.render(store, out, config, workers=workers, force=force)
    pictures = f"{', '.join(manifest.summary['cameras'])} at {config.size[0]}x{config.size[1]}"
    emit_built(as_json, out, manifest, f"{manifest.summary['episodes']} episodes with {pictures}")


def derive(
    paths: Annotated[list[str], Argument(help="Datasets in any format, as PATH or NAME=PATH.")],
    *,
    out: Annotated[Path, Option(help="The folder to write.")],
    episodes: Annotated[
        str | None,
        Option(help="How many to keep, or which: 2,10-19, from 0.", show_default="all"),
    ] = None,
    flags: Annotated["DeriveConfig", Flags(is_raw=True, without=("episodes",))],
    settings: Annotated[
        Path | None, Option(help="A YAML file with the keys of an entry under `datasets:`.")
    ] = None,
    checks: Checks,
    fields: FieldsFlag = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Filter, transform and merge datasets."""
    from rollbook.api.inputs import named_paths
    from rollbook.core.documents import parse_yaml, read_yaml
    from rollbook.core.errors import UsageError
    from rollbook.core.settings import merged
    from rollbook.data.transforms.registration import only_relabel

    values: Any = flags
    if episodes:
        values["episodes"] = parse_yaml(episodes, "--episodes")
    if "exclude" in values:
        values["exclude"] = parse_yaml(f"[{values['exclude']}]", "--exclude")
    config = rollbook.DeriveConfig.parse(merged(read_yaml(settings) if settings else {}, values))
    named: dict[str, Any] = {}
    for given in paths:
        name, sign, path = given.partition("=")
        if not sign or "/" in name or Path(given).exists():
            name, path = "", given
        for each, found in named_paths(name, path, fields):
            if named.setdefault(each, found) != found:
                raise UsageError(f"two datasets are named {each}; give each its own, as NAME=PATH")
    manifest = rollbook.derive(named, out, config, validation=checks, force=force)
    text = f"{manifest.summary['episodes']} episodes"
    if removed := manifest.summary["removed"]:
        reasons = "; ".join(f"{count}: {why}" for why, count in list(removed.items())[:_MOST_NAMED])
        more = "; ..." if len(removed) > _MOST_NAMED else ""
        text += f", without {sum(removed.values())} ({reasons}{more})"
    if only_relabel(config.transforms):
        text += (
            f". The episodes are not copied: keep {', '.join(list(named)[:_MOST_NAMED])}"
            f"{' and the rest' if len(named) > _MOST_NAMED else ''}, or make this stand alone "
            "with `rollbook export`"
        )
    emit_built(as_json, out, manifest, text)


def command_of(stage: "DatasetStage") -> Callable[..., None]:
    """Make the command of a plugin's stage."""

    @for_each_match()
    def run(
        path: Annotated[Path, Argument(help="A dataset in any format.")],
        *,
        out: Annotated[Path, Option(help="The folder to write.")],
        config: Annotated[stage.config, Flags()],  # type: ignore[name-defined]
        checks: Checks,
        fields: FieldsFlag = None,
        force: Force = False,
        plugins: Plugins = None,
        as_json: Json = False,
    ) -> None:
        manifest = rollbook.run_stage(
            stage.name, path, out, config, validation=checks, fields=fields, force=force
        )
        figures = ", ".join(f"{name} {value}" for name, value in manifest.summary.items())
        emit_built(as_json, out, manifest, figures or "done")

    run.__doc__ = stage.__doc__
    return run
