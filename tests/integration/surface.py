"""Print all that a program can rely on in the rollbook that is imported, one fact a line."""

import dataclasses
import importlib
import inspect
from pathlib import Path

import pydantic
import typer

import rollbook
from rollbook.cli.app import app
from rollbook.envs.atari import make_env

IS_RELEASE = (Path(rollbook.__file__).parent / "pipeline").is_dir()
params = importlib.import_module(f"rollbook.{'pipeline' if IS_RELEASE else 'project'}.params")


def entries():
    """Give the class of an entry under `agents:`, by its kind."""
    if IS_RELEASE:
        return importlib.import_module("rollbook.pipeline.agent_params")._KINDS
    agents = importlib.import_module("rollbook.core.registry").AGENTS.all()
    return {kind: agent.entry for kind, agent in agents.items()}


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = place if each.kind == each.POSITIONAL_OR_KEYWORD else "by name"
        yield f"{name} takes {each.name} ({position})"
        if each.default is not each.empty:
            yield f"{name} can do without {each.name}"


def keys(name, model, default=None):
    for key, field in model.model_fields.items():
        yield f"{name} has the key {field.alias or key}"
        if isinstance(field.default, pydantic.BaseModel):
            yield from keys(f"{name}.{key}", type(field.default), field.default)
        elif not field.is_required() and field.default_factory is None and field.default != {}:
            yield f"{name}.{key} is by default {getattr(default, key, field.default)!r}"


def flags(name, command):
    for each in command.params:
        yield from (f"{name} takes {flag}" for flag in each.opts)
    if hasattr(command, "commands"):
        context = typer.Context(command)
        for word in set(command.list_commands(context)) - {"registered"}:
            yield from flags(f"{name} {word}", command.resolve_command(context, [word])[1])


def facts():
    yield from flags("rollbook", typer.main.get_command(app))
    yield from arguments("make_env", make_env)
    for model in (params._ParamsFile, params.SourceParams):
        yield from keys(model.__name__, model)
    for kind, model in entries().items():
        yield from keys(kind, model)
    for name in rollbook.__all__:
        value = getattr(rollbook, name)
        if inspect.isclass(value) and issubclass(value, pydantic.BaseModel):
            yield from keys(name, value)
        elif inspect.isfunction(value) or dataclasses.is_dataclass(value):
            yield from arguments(name, value)
        for member in dir(value) if inspect.isclass(value) else ():
            if not member.startswith("_"):
                yield f"{name} has {member}"


if __name__ == "__main__":
    print(*facts(), sep="\n")
