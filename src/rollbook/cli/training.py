"""The command that trains an agent, which is made for each kind from its config."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rollbook.cli.flags import Flags, nested
from rollbook.cli.options import (
    Checks,
    FieldsFlag,
    Force,
    Json,
    Plugins,
    PluginsOrFamilies,
    Workers,
    emit_built,
)
from rollbook.cli.scores import describe_error

if TYPE_CHECKING:
    from rollbook.agents.contract import Agent

Out = Annotated[Path, Option(help="The checkpoint folder to write.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, help="The seed of the training.")]
Init = Annotated[
    Path | None, Option(metavar="DIR", help="A checkpoint whose weights to start from.")
]
TensorBoard = Annotated[
    Path | None, Option(metavar="DIR", help="A folder in which to log figures for TensorBoard.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", help="A YAML or JSON file of keys, which the flags change.")
]


def command_of(agent: "Agent") -> Callable[..., None]:
    """Make the function of `rollbook train KIND`."""
    from rollbook.agents.entries import DataParams
    from rollbook.api.training import check_trains_on_paths, train
    from rollbook.core.parameters import parameters_of
    from rollbook.core.settings import merged

    check_trains_on_paths(agent)
    keys: Any = Annotated[agent.config, Flags(without=(agent.argument or "",), is_raw=True)]
    described = {each.key: each for each in parameters_of(agent.config)}.get(agent.argument or "")
    about = f"{described.description} By default {described.default}." if described else ""

    def announce(as_json: bool, out: Path, manifest: Any) -> None:
        error = manifest.summary.get("held_out")
        text = agent.describe(manifest.summary) + (f"; {describe_error(error)}" if error else "")
        emit_built(as_json, out, manifest, text)

    def on_datasets(
        paths: Annotated[list[Path], Argument(help="The datasets to learn from, in any format.")],
        *,
        out: Out,
        seed: Seed = 0,
        init: Init = None,
        tensorboard: TensorBoard = None,
        data: Annotated[DataParams, Flags()],
        flags: keys,
        file: ConfigFile = None,
        workers: Workers = 1,
        checks: Checks,
        fields: FieldsFlag = None,
        force: Force = False,
        plugins: Plugins = None,
        as_json: Json = False,
    ) -> None:
        config = agent.config_from(file, flags)
        more: dict[str, Any] = {"fields": fields, "validation": checks, "workers": workers}
        more |= {"init": init, "tensorboard": tensorboard}
        announce(as_json, out, train(config, paths, out, seed, data=data, force=force, **more))

    def in_environment(
        name: Annotated[str | None, Argument(help=about.replace("`", ""))] = None,
        *,
        out: Out,
        seed: Seed = 0,
        init: Init = None,
        tensorboard: TensorBoard = None,
        flags: keys,
        file: ConfigFile = None,
        workers: Workers = 1,
        force: Force = False,
        plugins: PluginsOrFamilies = None,
        as_json: Json = False,
    ) -> None:
        if name and agent.argument:
            flags = merged(flags, nested(agent.argument, name))
        config = agent.config_from(file, flags)
        more: dict[str, Any] = {"init": init, "tensorboard": tensorboard, "workers": workers}
        announce(as_json, out, train(config, (), out, seed, force=force, **more))

    command: Callable[..., None] = on_datasets if agent.learns_from_data else in_environment
    command.__doc__ = agent.__doc__
    return command
