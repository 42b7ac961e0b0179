"""List a config's parameters, for the command line and for the manual's tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from rollbook.core.settings import Settings


class Parameter(NamedTuple):
    """One value that a user can set, as its `setting` describes it."""

    key: str  # dotted
    description: str
    flag: str | None
    default: str = ""  # in words, or as `params.yaml` would have it
    kind: type = str  # or `list`, for several values
    choices: tuple[str, ...] = ()


def parameters_of(
    config: type[Settings], prefix: str = "", flag_prefix: str | None = ""
) -> list[Parameter]:
    """List those that have a description, in order, with those of the groups within."""
    found = []
    for name, field in config.model_fields.items():
        key, extra = prefix + (field.alias or name), field.json_schema_extra
        stated: dict[str, Any] = extra if isinstance(extra, dict) else {}
        usual = None if flag_prefix is None else flag_prefix + name.replace("_", "-")
        flag, kinds = stated.get("flag", usual), list(_kinds_in(field.annotation))
        if field.description:
            is_choice = all(isinstance(each, str | None) for each in kinds)
            choices = tuple(filter(None, kinds)) if is_choice else ()
            default = stated.get("shown") or _shown(field)
            kind = _kind(name, kinds)
            found.append(Parameter(key, field.description, flag, default, kind, choices))
        elif isinstance(kinds[0], type) and issubclass(kinds[0], Settings):
            found += parameters_of(kinds[0], f"{key}.", flag and f"{flag}-")
    return found


def _kind(name: str, kinds: list[Any]) -> type:
    """Choose the type that a flag's text is read as, from those that its field allows."""
    if name in ("size", "resize", "options"):  # one value each: a size, or a file's path
        return str
    if kinds[0] in (tuple, dict):
        return list
    if any(isinstance(each, str) for each in kinds):  # words, perhaps beside numbers
        return str
    return next((each for each in (bool, float, int, Path) if each in kinds), str)


def _kinds_in(annotation: Any) -> Iterator[Any]:
    """Yield each type or literal value that an annotation allows, without what those contain."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from arguments
    elif origin in (None, tuple, dict):
        yield None if annotation is type(None) else origin or annotation
    else:  # a union, or `Annotated`, whose further arguments are no types
        for argument in arguments[:1] if hasattr(annotation, "__metadata__") else arguments:
            yield from _kinds_in(argument)


def _shown(field: FieldInfo) -> str:
    default = field.default
    if field.is_required() or default in (None, (), {}, ""):
        return ""
    if isinstance(default, bool):
        return str(default).lower()
    if isinstance(default, tuple):
        return f"`[{', '.join(map(str, default))}]`"
    return f"`{default}`" if isinstance(default, str) else f"{default:g}"
