"""Commands that show what is in data, and where it came from."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import rollbook
from rollbook.cli.flags import Flags
from rollbook.cli.matches import for_each_match
from rollbook.cli.options import Checks, FieldsFlag, Force, Json, Plugins, emit
from rollbook.core.display import in_bytes, printable
from rollbook.core.errors import UsageError

if TYPE_CHECKING:
    from rollbook.reports.config import ReportConfig

_DATA = "A dataset in any format that rollbook reads, or a replay folder."


def inspect(
    path: Annotated[Path, Argument(help=_DATA)],
    *,
    view_replay: Annotated[
        str | None, Option(metavar="N", help="Show one replay record, by number or name.")
    ] = None,
    save_output: Annotated[
        Path | None, Option(metavar="FILE", help="Also write what is printed to this file.")
    ] = None,
    fields: FieldsFlag = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Show what is in a dataset or a replay folder."""
    from rollbook.data import inspection
    from rollbook.data.formats.yarr.text import record_text

    if save_output:
        _check_can_save(save_output, path)
    if view_replay is not None:
        facts = inspection.inspect_record(path, view_replay)
        text = f"{printable(facts['path'])}\n{record_text(facts)}"
    else:
        facts = inspection.inspect(path, fields)
        text = "\n\n".join(map(_dataset_text, facts.get("datasets", {"": facts}).values()))
    emit(as_json, facts, text, copy_to=save_output)


@for_each_match()
def report(
    path: Annotated[Path | None, Argument(help=f"{_DATA} Without one: this project.")] = None,
    *,
    out: Annotated[
        Path | None, Option(help="The folder to write.", show_default="<name>-report")
    ] = None,
    config: Annotated["ReportConfig", Flags()],
    checks: Checks,
    fields: FieldsFlag = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Make the HTML page of a dataset, or the project's whole report."""
    from rollbook.api.inputs import name_of
    from rollbook.cli.project import build

    if path is None:
        if out or fields or config.model_fields_set or checks.model_fields_set:
            raise UsageError("these options need a PATH; a project's report follows params.yaml")
        build(["reports"], is_quiet=as_json)
        emit(as_json, {"path": "reports/index.html"}, "reports/index.html")
        return
    out = out or Path(f"{name_of(path)}-report")
    summary = rollbook.report(
        path, out, config, validation=checks, fields=fields, force=force
    ).summary
    text = "{errors} errors and {warnings} warnings".format(**summary)
    emit(as_json, {"path": str(out / "index.html"), **summary}, f"{out / 'index.html'}: {text}")


def view(
    path: Annotated[
        Path,
        Argument(help="A dataset in any format, a replay folder, or a project with its reports."),
    ] = Path(),
    *,
    port: Annotated[
        int, Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one.")
    ] = 8377,
    marks: Annotated[
        Path | None,
        Option(help="The file that keeps your marks.", show_default="marks.csv in the project"),
    ] = None,
    checks: Checks,
    fields: FieldsFlag = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Watch and mark any episode in the browser, with what validation finds in it."""
    from rollbook.data.remote.address import shown

    def announce(address: str) -> None:
        emit(
            as_json, {"url": address}, f"{address} shows {printable(shown(path))}; Ctrl+C stops it"
        )
        sys.stdout.flush()

    rollbook.view(path, port, validation=checks, fields=fields, marks=marks, on_ready=announce)


def lineage(
    path: Annotated[Path, Argument(help="An artifact, a file in one, or reports/metrics.json.")],
    *,
    as_json: Json = False,
) -> None:
    """Show the parameters and artifacts behind a result, back to the simulator."""
    from rollbook.reports import lineage as tracing

    traced = tracing.lineage(path)
    emit(as_json, traced, tracing.lineage_text(traced))


def _check_can_save(file: Path, data: Path) -> None:
    from rollbook.artifacts.ownership import OWNER_MARK

    if file.is_dir() or not file.parent.is_dir():
        raise UsageError(f"cannot save to {file}: name a file in a folder that exists")
    is_inside = file.resolve().is_relative_to(data.resolve())
    is_data = file.exists() and file.suffix.lower() != ".txt"
    if is_inside and (is_data or (data / OWNER_MARK).exists()):
        raise UsageError(f"saving to {file} would change the data; name a file elsewhere")


def _dataset_text(facts: dict[str, Any]) -> str:
    from rollbook.core.registry import FORMATS
    from rollbook.data.formats.yarr.text import summary_text

    if not FORMATS.get(facts["format"]).holds_episodes:
        return f"Replay folder {printable(facts['path'])}\n\n{summary_text(facts)}"
    rows = _in_words(facts).items()
    return "\n".join(f"{label:<14}{printable(words)}" for label, words in rows if words)


def _in_words(facts: dict[str, Any]) -> dict[str, str]:
    action, instructions = facts["action"], list(facts["instructions"])
    splits = (f"{name}: {each['episodes']}" for name, each in facts["splits"].items())
    shapes = (f"{k} {v['dtype']}{v['shape'] or ''}" for k, v in facts["observations"].items())
    span = "" if action["min"] is None else f", from {action['min']:.4g} to {action['max']:.4g}"
    return {
        "dataset": f"{facts['name']} ({facts['format']}), {in_bytes(facts['bytes'])}",
        "source": f"{facts['url']}, revision {facts['revision']}" if "url" in facts else "",
        "robot": facts["robot_type"] or "",
        "fps": f"{facts['fps']:g}" if facts["fps"] else "",
        "alignment": facts.get("alignment", ""),
        "episodes": str(facts["episodes"]),
        "splits": ", ".join(splits),
        "successes": "" if facts["successes"] is None else str(facts["successes"]),
        "steps": "{}; {min} to {max} an episode, {mean} on average".format(
            facts["steps"], **facts["length"]
        ),
        "cameras": ", ".join(f"{name} {h}x{w}" for name, (h, w) in facts["cameras"].items()),
        "observations": ", ".join(shapes),
        "action": f"{action['dtype']}{action['shape']}{span}" if all(action["shape"]) else "none",
        "other fields": ", ".join(facts["extras"]),
        "metadata": ", ".join(facts["episode_metadata"]),
        "instructions": f"{facts['distinct_instructions']}, such as {instructions[0]!r}"
        if instructions
        else "",
        "left out": ", ".join(facts["left_out"]),
    }
