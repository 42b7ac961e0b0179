"""The table of commands, and the turning of errors into messages and exit codes."""

import atexit
import gc
import json
import os
import signal
import socket
import sys
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from rollbook import __version__
from rollbook.cli import agents, data, datasets, inspection, meta, playing, project
from rollbook.cli.options import Plugins
from rollbook.core import launching
from rollbook.core.errors import RollbookError, needing_parts
from rollbook.core.plugins import blaming_plugins

_SECONDS_TO_STOP = 3

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class _Kinds(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Hand any kind that is not built in to the command for registered ones."""
        is_own = args[0] not in self.commands and not args[0].startswith("-")
        return super().resolve_command(ctx, ["registered", *args] if is_own else args)


train = typer.Typer(
    cls=_Kinds,
    help="Train an agent: one of these kinds, or one that a plugin registers.",
    no_args_is_help=True,
)
train.command("registered", hidden=True)(agents.train_registered)
train.command("bc")(agents.train_bc)
train.command("dqn")(agents.train_dqn)
train.command("maml")(meta.train_maml)

app.command()(project.init)
app.command(
    cls=project.WithParameters,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    options_metavar="[OPTIONS] [TARGET] [SNAKEMAKE ARGS]",
)(project.run)
app.command(cls=project.WithParameters)(project.status)
app.command(cls=project.WithParameters)(project.prune)
app.command()(project.doctor)
app.command(hidden=True)(project.job)
app.command(hidden=True)(project.watch)
for command in (
    data.collect,
    data.render,
    inspection.inspect,
    datasets.validate,
    datasets.export,
    datasets.repair,
    playing.evaluate,
    playing.compare,
    playing.serve,
    meta.meta_test,
    playing.record,
    inspection.view,
    inspection.report,
    inspection.lineage,
):
    app.command()(command)
app.add_typer(train, name="train")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"rollbook {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Reproducible data for robot learning."""


def main() -> None:
    """Run the command line."""
    # `import mujoco` fails if MUJOCO_GL names a library that is not there. Only the mujoco back
    # end needs one, and it loads its own.
    os.environ.setdefault("ROLLBOOK_GL", os.environ.get("MUJOCO_GL", ""))
    os.environ["MUJOCO_GL"] = "disable"
    # OpenBLAS's idle threads would spin for a tenth of a second after numpy's import, and scipy's.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # the last collections would go through every imported library
    if sys.argv[1:2] == ["launcher"]:  # which goes on from here in each fork, as its job
        if not launching.serve(socket.socket(fileno=int(sys.argv[2])), sys.argv[3:]):
            os._exit(0)
        os.environ["MUJOCO_GL"] = "disable"
    signal.signal(signal.SIGTERM, _stop)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with needing_parts(), blaming_plugins():
            app(prog_name="rollbook")
    except RollbookError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        _fail("out of memory; try fewer workers, or smaller frames or batches", 1)


def _stop(number: int, _: object) -> NoReturn:
    """Leave through Python, to clear the staging folder, but wait for no worker for long."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.alarm(_SECONDS_TO_STOP)
    sys.exit(128 + number)


def _fail(message: str, exit_code: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"ok": False, "error": message}))
    sys.exit(exit_code)
