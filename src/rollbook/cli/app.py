"""The table of commands, and the turning of errors into messages and exit codes."""

import argparse
import atexit
import gc
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from rollbook import __version__
from rollbook.cli import datasets, episodes, evaluation, inspection, project, training
from rollbook.cli.flags import as_command
from rollbook.cli.options import Plugins
from rollbook.core.errors import RollbookError, explain_missing_dependency
from rollbook.core.plugins import blaming_plugins, load_plugins
from rollbook.core.registry import AGENTS

_SECONDS_TO_STOP = 3
# The commands whose flags come from configs.
_ON_PATHS: dict[str, Callable[..., None]] = {
    function.__name__.replace("_", "-"): function
    for function in (
        *(episodes.collect, episodes.simulate, episodes.generate, episodes.render),
        episodes.derive,
        *(inspection.inspect, datasets.validate, datasets.export, datasets.repair),
        datasets.publish,
        *(evaluation.evaluate, evaluation.compare, evaluation.serve, evaluation.meta_test),
        *(evaluation.record, inspection.view, inspection.report, inspection.lineage),
    )
}


class _Commands(TyperGroup):
    """Builds a command's flags only when it is called, so that `--help` imports no config."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *_ON_PATHS]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if function := _ON_PATHS.get(cmd_name):
            return TyperCommand(cmd_name, help=function.__doc__)
        return super().get_command(ctx, cmd_name)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, function = args[0], _ON_PATHS.get(args[0])
        if function is None and name not in self.commands:
            from rollbook.stages.dataset_stage import dataset_stages

            _load_named_plugins(args)
            if stage := dataset_stages().get(name):
                function = episodes.command_of(stage)
        if function is None:
            return super().resolve_command(ctx, args)
        return name, as_command(function, name), args[1:]


class _Kinds(TyperGroup):
    """The commands under `rollbook train`: one for each kind of agent."""

    def list_commands(self, ctx: Any) -> list[str]:
        agents = AGENTS.all().values()
        return [each.kind for each in agents if not (each.runs_commands or each.is_elsewhere)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return as_command(training.command_of(AGENTS.get(cmd_name)), cmd_name)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        _load_named_plugins(args)
        return super().resolve_command(ctx, args)


def _load_named_plugins(args: list[str]) -> None:
    """Load the files of `--plugins` now, since they may register the command itself."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--plugins", action="append", default=[])
    load_plugins(*parser.parse_known_args(args)[0].plugins)


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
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
app.add_typer(
    typer.Typer(cls=_Kinds, no_args_is_help=True),
    name="train",
    help="Train an agent of any kind. After a kill, run it again to resume.",
)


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
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # the last collections would go through every imported library
    if sys.argv[1:2] == ["launcher"]:
        from rollbook.project.launcher import launch_jobs

        launch_jobs(_run_command, *sys.argv[2:])
    _run_command()


def _run_command() -> None:
    signal.signal(signal.SIGTERM, _stop)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with explain_missing_dependency(), blaming_plugins():
            app(prog_name="rollbook")
    except RollbookError as error:
        from rollbook.data.remote.cache import with_urls

        _fail(with_urls(str(error)), error.exit_code)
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
