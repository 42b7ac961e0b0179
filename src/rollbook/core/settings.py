"""The base of every config model: frozen, closed to unknown keys, with readable errors."""

import re
from collections.abc import Mapping
from types import EllipsisType
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rollbook.core.errors import UsageError, shorten, unknown_name

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Share = Annotated[float, Field(ge=0, le=1)]
Device = Literal["auto", "cpu", "cuda"]
Part = TypeVar("Part", bound="Settings")
MAX_SIDE = 4096


def _read_size(size: Any) -> Any:
    sides = re.split(r"[x\u00d7,]", size.lower()) if isinstance(size, str) else size
    if not isinstance(sides, list | tuple):
        sides = [sides]
    if len(sides) not in (1, 2):
        raise UsageError(f"expected one side or HEIGHTxWIDTH, found {shorten(size)}")
    return sides[0], sides[-1]


_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
ImageSize = Annotated[tuple[_Side, _Side], BeforeValidator(_read_size)]  # height, width


def setting(
    default: Any,
    description: str,
    *,
    shown: str | None = None,
    flag: str | EllipsisType | None = ...,
    **limits: Any,
) -> Any:
    """Declare a parameter. The command line, its help and the manual's tables are made from this.

    Args:
        default: Its value if none is given, or `...` if one must be.
        description: What it means, in one or two sentences.
        shown: The default in words, where the value itself does not say it.
        flag: Its name on the command line, if that is not its dotted key with hyphens. None gives
            it no flag. For a group of parameters, this is the start of their flags.
        **limits: Further arguments of `pydantic.Field`, such as `ge=1`.

    """
    extra: dict[str, Any] = {"shown": shown} | ({} if flag is ... else {"flag": flag})
    return Field(default, description=description, json_schema_extra=extra, **limits)


class Settings(BaseModel):
    """A group of parameters. It is frozen, and refuses unknown keys."""

    # Flags that set a value further down: each with its dotted key and its help.
    extra_flags: ClassVar[dict[str, tuple[str, str]]] = {}

    model_config = ConfigDict(
        defer_build=True,
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
    )

    @classmethod
    def parse(cls, values: object, where: str = "") -> Self:
        """Check `values`, and raise a `UsageError` that names each bad one after `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(explain(error, where)) from None

    @classmethod
    def from_flags(cls, values: dict[str, Any]) -> Self:
        """Check the values of a command's flags, which are nested like the keys."""
        return cls.parse(values)

    def part(self, kind: type[Part]) -> Part:
        """Give the values that belong to one of the classes that this one extends."""
        return kind(**{key: getattr(self, key) for key in kind.model_fields})

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in values.items():
            if key not in fields:
                raise unknown_name("key", key, fields)
            kind = fields[key].annotation
            # Python counts True as 1, which would let `episodes: true` through.
            if isinstance(value, bool) and kind is not bool:
                raise UsageError(f"{key} cannot be {str(value).lower()}")
            is_choice = get_origin(kind) is Literal and value is not None
            if is_choice and value not in get_args(kind):
                raise unknown_name(key, value, get_args(kind))
        # YAML reads a key with nothing after it as null: that asks for the default.
        return {key: value for key, value in values.items() if value is not None}


def explain(error: ValidationError, where: str = "") -> str:
    """Turn pydantic's report into one line for each of the first ten faults."""
    lines = []
    for fault in error.errors()[:10]:
        if fault["type"] == "value_error":
            text = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            text = "is missing"
        elif fault["type"] in ("model_type", "dict_type"):
            text = f"expected `key: value` pairs, found {shorten(fault['input'])}"
        else:
            text = f"{fault['msg']}, found {shorten(fault['input'])}"
        path = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        lines.append(": ".join(part for part in (where, path, text) if part))
    return "\n".join(lines)


def as_list(value: Any) -> Any:
    """Let one value, or names joined by commas, stand for a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


def merged(base: Any, override: Any) -> Any:
    """Lay nested values over others. None keeps a section, and puts a value back to its default."""
    if isinstance(base, Mapping) and isinstance(override, Mapping):
        return {**base, **{key: merged(base.get(key), value) for key, value in override.items()}}
    return base if override is None and isinstance(base, Mapping) else override


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
