"""Make a command's flags, and their help, from the fields of its configs.

A command names a config as an argument, `config: Annotated["CollectConfig", Flags()]`, and is
called with an instance of it. The config is imported only when that very command is used.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ForwardRef, NamedTuple, get_args

import typer

import rollbook


class Flags(NamedTuple):
    """Marks an argument whose value is a config."""

    only: tuple[str, ...] = ()  # the flags to offer, if not all
    without: tuple[str, ...] = ()  # the dotted keys to leave out
    is_raw: bool = False  # give the command the nested values, and not yet the config


def as_command(function: Callable[..., None], name: str) -> Any:
    """Make the command that calls `function`, with a flag for each field of its configs."""
    from rollbook.core.settings import merged

    parameters = []
    configs: dict[str, tuple[Any, Flags, dict[str, str]]] = {}
    for argument in inspect.signature(function).parameters.values():
        kind, *marks = get_args(argument.annotation) or [None]
        if not (marks and isinstance(marks[0], Flags)):
            parameters.append(argument)
            continue
        config = getattr(rollbook, kind.__forward_arg__) if isinstance(kind, ForwardRef) else kind
        options = _options_of(config, marks[0], f"{argument.name}__")
        configs[argument.name] = config, marks[0], {each.name: key for key, each in options.items()}
        parameters += options.values()

    def call(**given: Any) -> None:
        for argument, (config, flags, keys) in configs.items():
            values = {key: given.pop(option) for option, key in keys.items()}
            layers = (nested(key, value) for key, value in values.items() if value is not None)
            values = functools.reduce(merged, layers, {})
            given[argument] = values if flags.is_raw else config.from_flags(values)
        function(**given)

    call.__doc__ = function.__doc__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name)(call)
    return typer.main.get_command(single)


def _options_of(config: Any, flags: Flags, prefix: str) -> dict[str, inspect.Parameter]:
    """Give the parameter that Typer makes each flag of, by the flag's dotted key."""
    from rollbook.core.parameters import Parameter, parameters_of

    listed = parameters_of(config)
    listed += [Parameter(key, text, flag) for flag, (key, text) in config.extra_flags.items()]
    options = {}
    for each in listed:
        is_wanted = each.key not in flags.without and (not flags.only or each.flag in flags.only)
        if not (each.flag and is_wanted):
            continue
        kind: Any = each.kind if each.kind in (int, float, bool, Path) else str
        spelling = f"--{each.flag}"
        if kind is bool:
            spelling += f"/--no-{each.flag}" if each.default == "true" else ""
        default = f"  [default: {each.default}]" if each.default not in ("", "false") else ""
        option = typer.Option(
            spelling,
            help=f"{each.description}{default}".replace("`", ""),
            metavar="|".join(each.choices) or ("<list>" if each.kind is list else None),
            show_default=False,
        )
        kind = list[str] if each.kind is list else kind
        annotation: Any = Annotated[kind | None, option]
        options[each.key] = inspect.Parameter(
            prefix + each.flag.replace("-", "_"),
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=annotation,
        )
    return options


def nested(key: str, value: Any) -> dict[str, Any]:
    """Put a value under its dotted key. That of a repeated flag is joined by commas."""
    first, _, rest = key.partition(".")
    if rest:
        return {first: nested(rest, value)}
    return {first: ",".join(value) if isinstance(value, list) else value}
