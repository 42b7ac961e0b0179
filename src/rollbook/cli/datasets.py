"""Commands that take a dataset in any format: a store, zarr, RLDS, LeRobot, HDF5 or Minari."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import rollbook
from rollbook.cli.flags import Flags
from rollbook.cli.matches import for_each_match
from rollbook.cli.options import (
    Checks,
    FieldsFlag,
    For,
    Force,
    Json,
    Plugins,
    Workers,
    emit,
    emit_built,
)
from rollbook.core.display import printable
from rollbook.core.errors import UsageError

if TYPE_CHECKING:
    from rollbook.data.export.config import ExportConfig
    from rollbook.replay.config import ReplayConfig

_MOST_LINES = 20
_MOST_NAMED = 20  # of the fields that an export leaves out


def validate(
    path: Annotated[Path, Argument(help="A dataset in any format, or any artifact.")],
    *,
    config: Checks,
    out: Annotated[
        Path | None, Option(help="A folder in which to keep the report, if the dataset passes.")
    ] = None,
    fields: FieldsFlag = None,
    workers: Workers = 1,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Check a dataset, and simulate its episodes again."""
    from rollbook.data.fields import fields_of
    from rollbook.data.patterns import expanded
    from rollbook.data.remote.address import is_pattern, shown
    from rollbook.data.remote.cache import with_urls

    if out:
        options = {"fields": fields, "workers": workers, "force": force}
        _save_validation(path=path, out=out, config=config, as_json=as_json, **options)
        return
    reports, lines = {}, []
    for each in expanded([path], fields):
        reports[fields_of(each).origin] = report = rollbook.validate(each, config, workers)
        outcomes = report.checks
        outcomes |= {
            f.check: "warned" for f in report.findings if outcomes.get(f.check) == "passed"
        }
        lines += [
            *(f"{check:<15} {outcome}" for check, outcome in outcomes.items()),
            report.describe_findings(),
            f"{with_urls(shown(each))} {'is valid' if report.ok else 'is not valid'}",
        ]
    faulty = [str(origin) for origin, each in reports.items() if not each.ok]
    document = report.as_json()
    if is_pattern(path):
        document = {"ok": not faulty, "datasets": {k: v.as_json() for k, v in reports.items()}}
        lines.append(f"not valid: {', '.join(faulty)}" if faulty else "all are valid")
    emit(as_json, document, "\n".join(line for line in lines if line))
    raise typer.Exit(1 if faulty else 0)


@for_each_match()
def _save_validation(path: Path, out: Path, *, as_json: bool, **options: Any) -> None:
    from rollbook.api.episodes import save_validation
    from rollbook.data.remote.address import shown

    emit_built(as_json, out, save_validation(path, out, **options), f"{shown(path)} is valid")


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
    config: Annotated["ExportConfig", Flags()],
    replay: Annotated["ReplayConfig", Flags()],
    checks: Checks,
    fields: FieldsFlag = None,
    strict: Annotated[
        bool, Option("--strict", help="Refuse an outside dataset with faults, as for a store.")
    ] = False,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Validate datasets, then write them in another format."""
    from rollbook.core.registry import CONSUMERS, FORMATS
    from rollbook.data.formats.registration import DEFAULT_FORMAT
    from rollbook.data.opening import locate

    format = CONSUMERS.get(consumer).format if consumer else to or DEFAULT_FORMAT
    declared = FORMATS.find(format)
    if replay.model_fields_set and (consumer or not declared or declared.holds_episodes):
        raise UsageError(
            "--cameras, --keyframes, --augment-every, --path-tolerance and --packed need "
            "--format yarr, without --for"
        )
    if to not in (None, format):
        raise UsageError(f"{consumer} reads {format}, so leave out --format {to}")
    if malformed := [pair for pair in option or () if "=" not in pair]:
        raise UsageError(f"--option takes KEY=VALUE, found {malformed[0]!r}")
    manifest = rollbook.export_dataset(
        paths,
        out,
        format,
        config,
        consumer=consumer,
        options=dict(pair.split("=", 1) for pair in option or ()),
        name=name,
        replay=replay,
        validation=checks,
        fields=fields,
        strict=strict,
        force=force,
    )
    summary = manifest.summary
    text = f"{summary['episodes']} episodes"
    if FORMATS.get(format).is_under_name:
        out = locate(out / summary["name"])[1]
        text += "".join(f", {count} in {split}" for split, count in summary["splits"].items())
    if not FORMATS.get(format).holds_episodes:
        text += f" in {summary['files']} records"
    if names := summary["left_out"]:
        text += f"; left out: {', '.join(map(printable, names[:_MOST_NAMED]))}"
        if len(names) > _MOST_NAMED:
            text += f", and {len(names) - _MOST_NAMED} more, which its manifest lists"
    emit_built(as_json, out, manifest, text)


@for_each_match()
def repair(
    path: Annotated[Path, Argument(help="A damaged dataset in any format. It is only read.")],
    *,
    out: Annotated[Path, Option(help="The folder to write.")],
    to: Annotated[
        str | None, Option("--format", help="The format to write.", show_default="the source's")
    ] = None,
    checks: Checks,
    fields: FieldsFlag = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write a new dataset from what can be saved, and list what was changed and dropped."""
    summary = rollbook.repair(path, out, to, validation=checks, fields=fields, force=force).summary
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


@for_each_match(target="url")
def publish(
    path: Annotated[Path, Argument(help="A dataset in any format, or a checkpoint.")],
    url: Annotated[
        str, Argument(help="hf://datasets/ORG/NAME, hf://ORG/NAME, s3://, gs:// or file://.")
    ],
    *,
    license: Annotated[
        str | None,
        Option("--license", "--licence", help="The licence for its card, such as cc-by-4.0."),
    ] = None,
    public: Annotated[
        bool, Option("--public", help="Let everybody read a new repository on the Hub.")
    ] = False,
    checks: Checks,
    fields: FieldsFlag = None,
    workers: Workers = 1,
    force: Annotated[
        bool, Option("--force", help="Replace files there that rollbook did not publish.")
    ] = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Put a dataset or a checkpoint in a bucket or on the Hub, with a card."""
    from rollbook.core.display import in_bytes

    done = rollbook.publish(
        path,
        url,
        license=license,
        public=public,
        validation=checks,
        fields=fields,
        workers=workers,
        force=force,
    )
    text = f"sent {len(done['sent'])} files, {in_bytes(done['bytes_sent'])}"
    text += f"; deleted {len(done['deleted'])} of its earlier version" if done["deleted"] else ""
    has_changed = done["sent"] or done["deleted"]
    emit(as_json, done, f"{done['url']}: {text}" if has_changed else f"{done['url']} is up to date")
