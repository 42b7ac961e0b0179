"""Commands that take a dataset in any format: a store, zarr, RLDS or LeRobot."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rollbook.cli.options import Force, Json, MaxIdleShare, Tolerance, Workers, emit

DatasetPath = Annotated[Path, Argument(help="A store, or a zarr, RLDS or LeRobot dataset.")]
ActionLimit = Annotated[
    float | None, Option(help="The largest size of an action.", show_default="1 for Meta-World")
]
Accept = Annotated[str | None, Option(help="Checks that only warn, joined by commas.")]


def inspect(path: DatasetPath, *, as_json: Json = False) -> None:
    """Show what is in a dataset."""
    from rollbook.datasets.inspection import inspect as describe

    facts = describe(path)
    lines = [f"{label:<14}{text}" for label, text in _in_words(facts).items() if text]
    emit(as_json, facts, "\n".join(lines))


def validate(
    path: DatasetPath,
    *,
    tolerance: Tolerance = None,
    max_idle_share: MaxIdleShare = None,
    action_limit: ActionLimit = None,
    accept: Accept = None,
    workers: Workers = 1,
    as_json: Json = False,
) -> None:
    """Check a dataset, and simulate a store's episodes again."""
    from rollbook.validation.config import ValidateConfig
    from rollbook.validation.validate import validate as run_checks

    limits = {"max_idle_share": max_idle_share, "action_limit": action_limit}
    config = ValidateConfig.parse({"tolerance": tolerance, "accept": accept, **limits})
    report = run_checks(path, config, workers)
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
    to: Annotated[str, Option("--format", help="rlds, lerobot or zarr.")] = "rlds",
    name: Annotated[str | None, Option(help="For RLDS.", show_default="the source's")] = None,
    val_share: Annotated[
        float | None,
        Option(help="The val split's share, if there is none yet.", show_default="0.1"),
    ] = None,
    jpeg_quality: Annotated[int | None, Option(help="RLDS: 1 to 100.", show_default="95")] = None,
    video_crf: Annotated[
        int | None, Option(help="LeRobot: 1 (best) to 51.", show_default="18")
    ] = None,
    fps: Annotated[
        int | None, Option(help="LeRobot: steps a second.", show_default="the source's, or 10")
    ] = None,
    tolerance: Tolerance = None,
    max_idle_share: MaxIdleShare = None,
    accept: Accept = None,
    strict: Annotated[
        bool, Option("--strict", help="Refuse an outside dataset with faults, as for a store.")
    ] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Validate datasets, then write them in another format."""
    from rollbook.export.config import ExportConfig
    from rollbook.formats.rlds.writer import VERSION
    from rollbook.pipeline.standalone import export_dataset
    from rollbook.validation.config import ValidateConfig

    config = ExportConfig.parse(
        {"val_share": val_share, "jpeg_quality": jpeg_quality, "video_crf": video_crf, "fps": fps}
    )
    checks = ValidateConfig.parse(
        {"tolerance": tolerance, "max_idle_share": max_idle_share, "accept": accept}
    )
    manifest = export_dataset(
        paths, out, to, config, name=name, validation=checks, strict=strict, force=force
    )
    summary = manifest.summary
    folder = out / summary["name"] / VERSION if to == "rlds" else out
    text = f"{folder}: {summary['episodes']} episodes"
    if to == "rlds":
        text += "".join(f", {count} in {split}" for split, count in summary["splits"].items())
    if summary["left_out"]:
        text += f"; left out: {', '.join(map(_printable, summary['left_out']))}"
    emit(as_json, {"path": str(folder), "key": manifest.key, **summary}, text)


def _in_words(facts: dict[str, Any]) -> dict[str, str]:
    action, instructions = facts["action"], list(facts["instructions"])
    splits = (f"{name}: {each['episodes']}" for name, each in facts["splits"].items())
    shapes = (f"{k} {v['dtype']}{v['shape'] or ''}" for k, v in facts["observations"].items())
    span = "" if action["min"] is None else f", from {action['min']:.4g} to {action['max']:.4g}"
    return {
        "dataset": f"{facts['name']} ({facts['format']}), {facts['bytes'] / 1e6:.1f} MB",
        "episodes": str(facts["episodes"]),
        "splits": ", ".join(splits),
        "successes": "" if facts["successes"] is None else str(facts["successes"]),
        "steps": "{}; {min} to {max} an episode, {mean} on average".format(
            facts["steps"], **facts["length"]
        ),
        "cameras": ", ".join(f"{name} {h}x{w}" for name, (h, w) in facts["cameras"].items()),
        "observations": ", ".join(shapes),
        "action": f"float32{action['shape']}{span}",
        "instructions": f"{facts['distinct_instructions']}, such as {instructions[0]!r}"
        if instructions
        else "",
        "left out": ", ".join(map(_printable, facts["left_out"])),
    }


def _printable(text: str) -> str:
    """Keep a name from a data file from steering the terminal."""
    return text if text.isprintable() else repr(text)
