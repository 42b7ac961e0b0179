"""Commands that take a dataset in any format: a store, zarr, RLDS, LeRobot, HDF5 or Minari."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rollbook.cli.options import (
    ActionLimit,
    FieldsFlag,
    For,
    Force,
    Json,
    MaxIdleShare,
    Plugins,
    Tolerance,
    Workers,
    emit,
)
from rollbook.core.display import printable
from rollbook.core.errors import UsageError

_MOST_LINES = 20
Accept = Annotated[
    str | None, Option(help="The checks whose failures only warn, joined by commas.")
]


def validate(
    path: Annotated[Path, Argument(help="A dataset in any format, or any artifact.")],
    *,
    tolerance: Tolerance = None,
    max_idle_share: MaxIdleShare = None,
    action_limit: ActionLimit = None,
    accept: Accept = None,
    fields: FieldsFlag = None,
    workers: Workers = 1,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Check a dataset, and simulate a store's episodes again."""
    from rollbook.data.checks.config import ValidateConfig
    from rollbook.sim.validate import validate as run_checks

    limits = {"max_idle_share": max_idle_share, "action_limit": action_limit}
    config = ValidateConfig.parse({"tolerance": tolerance, "accept": accept, **limits})
    report = run_checks(path, config, workers, fields=fields)
    lines = [
        *(f"{check:<14} {outcome}" for check, outcome in report.checks.items()),
        report.describe_findings(),
        f"{path} {'is valid' if report.ok else 'is not valid'}",
    ]
    emit(as_json, report.as_json(), "\n".join(line for line in lines if line))
    raise typer.Exit(0 if report.ok else 1)


def export(
    paths: Annotated[list[Path], Argument(help="Datasets in any format. Several are merged.")],
    *,
    out: Annotated[Path, Option(help="The folder to write. RLDS goes in its <name>/1.0.0.")],
    to: Annotated[
        str | None,
        Option(
            "--format",
            help="The format to write: rlds, lerobot, zarr, hdf5, minari, yarr or a plugin's.",
            show_default="rlds",
        ),
    ] = None,
    consumer: For = None,
    option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="An option of that program's export. May be repeated."),
    ] = None,
    name: Annotated[
        str | None,
        Option(help="The name of an RLDS or Minari dataset.", show_default="the source's"),
    ] = None,
    val_share: Annotated[
        float | None,
        Option(
            help="The share of episodes in the val split, if the data has no splits.",
            show_default="0.1",
        ),
    ] = None,
    jpeg_quality: Annotated[
        int | None, Option(help="The quality of RLDS images, from 1 to 100.", show_default="95")
    ] = None,
    expose_privileged: Annotated[
        bool,
        Option(
            "--expose-privileged",
            help="LeRobot: leave objects and goals in observation.state, which policies read.",
        ),
    ] = False,
    video_crf: Annotated[
        int | None,
        Option(help="The compression of LeRobot videos, from 1 (best) to 51.", show_default="18"),
    ] = None,
    fps: Annotated[
        float | None,
        Option(
            help="Number of steps a second that a LeRobot dataset states.",
            show_default="the source's, or 10",
        ),
    ] = None,
    cameras: Annotated[
        str | None,
        Option(help="The cameras that YARR records hold; '' for none.", show_default="all"),
    ] = None,
    keyframes: Annotated[
        str | None,
        Option(
            help="The rule that picks YARR keyframes: grasps or commands.", show_default="grasps"
        ),
    ] = None,
    augment_every: Annotated[
        int | None,
        Option(
            help="Number of frames between the starts of YARR chains; 0 for one chain.",
            show_default="10",
        ),
    ] = None,
    packed: Annotated[
        bool, Option("--packed", help="For yarr: keep the records in one zip file.")
    ] = False,
    path_tolerance: Annotated[
        float | None,
        Option(
            help="How many metres the hand may stray from the lines between YARR keyframes.",
            show_default="0.02",
        ),
    ] = None,
    tolerance: Tolerance = None,
    max_idle_share: MaxIdleShare = None,
    accept: Accept = None,
    fields: FieldsFlag = None,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Go on without the fields that cannot be kept.")
    ] = False,
    strict: Annotated[
        bool, Option("--strict", help="Refuse an outside dataset with faults, as for a store.")
    ] = False,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Validate datasets, then write them in another format."""
    from rollbook.core.registry import CONSUMERS
    from rollbook.data.checks.config import ValidateConfig
    from rollbook.data.export.config import ExportConfig
    from rollbook.data.formats.rlds.writer import VERSION
    from rollbook.data.replay.config import ReplayConfig
    from rollbook.pipeline.converting import export_dataset

    config = ExportConfig.parse(
        {
            "val_share": val_share,
            "jpeg_quality": jpeg_quality,
            "video_crf": video_crf,
            "fps": fps,
            "expose_privileged": expose_privileged,
        }
    )
    checks = ValidateConfig.parse(
        {"tolerance": tolerance, "max_idle_share": max_idle_share, "accept": accept}
    )
    chains = {"cameras": cameras, "augment_every": augment_every, "path_tolerance": path_tolerance}
    chains |= {"keyframes": keyframes, "packed": packed or None}
    if (to != "yarr" or consumer) and any(value is not None for value in chains.values()):
        raise UsageError(
            "--cameras, --keyframes, --augment-every, --path-tolerance and --packed need "
            "--format yarr, without --for"
        )
    wanted = CONSUMERS.get(consumer).format if consumer else to or "rlds"
    if to not in (None, wanted):
        raise UsageError(f"{consumer} reads {wanted}, so leave out --format {to}")
    to, pairs = wanted, [each.partition("=") for each in option or ()]
    for key in (key for key, sign, _ in pairs if not sign):
        raise UsageError(f"--option takes KEY=VALUE, found {key!r}")
    replay = ReplayConfig.parse(chains)
    manifest = export_dataset(
        paths,
        out,
        to,
        config,
        consumer=consumer,
        options={key: value for key, _, value in pairs},
        name=name,
        replay=replay,
        validation=checks,
        fields=fields,
        allow_loss=allow_loss,
        strict=strict,
        force=force,
    )
    summary = manifest.summary
    folder = out / summary["name"] / VERSION if to == "rlds" else out
    text = f"{folder}: {summary['episodes']} episodes"
    if to == "rlds":
        text += "".join(f", {count} in {split}" for split, count in summary["splits"].items())
    if to == "yarr":
        text += f" in {summary['files']} records"
    if summary["left_out"]:
        text += f"; left out: {', '.join(map(printable, summary['left_out']))}"
    emit(as_json, {"path": str(folder), "key": manifest.key, **summary}, text)


def repair(
    path: Annotated[Path, Argument(help="A damaged dataset in any format. It is only read.")],
    *,
    out: Annotated[Path, Option(help="The folder to write.")],
    to: Annotated[
        str | None, Option("--format", help="The format to write.", show_default="the source's")
    ] = None,
    accept: Annotated[
        str | None, Option(help="The checks whose failures drop no episode, joined by commas.")
    ] = None,
    fields: FieldsFlag = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write a new dataset from what can be saved, and list what was changed and dropped."""
    from rollbook.data.checks.config import ValidateConfig
    from rollbook.pipeline import converting

    checks = ValidateConfig.parse({"accept": accept})
    summary = converting.repair(
        path, out, to, validation=checks, fields=fields, force=force
    ).summary
    lines = []
    for outcome, label in {
        "dropped": "dropped",
        "changed": "mended",
        "unchanged": "not mended",
    }.items():
        for each in summary[outcome][:_MOST_LINES]:
            place = "" if each["episode"] is None else f" episode {each['episode']}"
            change = f"; {each['change']}" if "change" in each else ""
            lines.append(printable(f"{label}{place}: {each['message']}{change}"))
        if (rest := len(summary[outcome]) - _MOST_LINES) > 0:
            lines.append(f"  and {rest} more; repair.json lists all")
    lines += [f"left out: {printable(name)}" for name in summary["left_out"]]
    lines.append(f"{out}: {summary['episodes']} episodes, {len(summary['dropped'])} dropped")
    emit(as_json, {"path": str(out), **summary}, "\n".join(lines))
