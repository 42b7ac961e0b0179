"""What a user says of a dataset's fields, where its reader cannot know."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Settings, as_list

_Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class Fields(Settings):
    """Each value names fields as `rollbook inspect` lists them, or by their keys in the file."""

    action: _Names = ()  # several are joined, in this order
    cameras: _Names = ()
    instruction: str | None = None
    reward: str | None = None
    observations: _Names = ()  # to be read as the numbers that they are
    # The order of the cameras' channels in the files, where it is not the layout's usual one.
    channels: Literal["rgb", "bgr"] | None = None
    # `next`: the action that was chosen on a row's observation is stored in the row after it.
    action_row: Literal["next"] | None = None
    # Steps a second: at which to sample a recording's topics, or of files that state no rate.
    rate: Annotated[float, Field(ge=1e-3, le=1e6)] | None = None
    # Which time of a message counts: when it was logged (the default), or its header's stamp.
    clock: Literal["log", "header"] | None = None
    latched: _Names = ()  # topics that are only sent when they change

    def __bool__(self) -> bool:
        return any(self.model_dump().values())

    @model_validator(mode="before")
    @classmethod
    def _read_text(cls, values: Any) -> Any:
        """Take the flag's form too: `action=a,b` or `action=a,cameras=c`, once or several times."""
        if isinstance(values, str | list | tuple):
            named: dict[str, str] = {}
            key = ""
            for part in as_list(
                ",".join(map(str, [values] if isinstance(values, str) else values))
            ):
                if "=" in part:
                    key, _, part = part.partition("=")
                if not key or not part:
                    raise UsageError(f"expected such as action=NAME, found {shorten(values)}")
                named[key] = f"{named[key]},{part}" if key in named else part
            values = named
        if isinstance(values, Mapping):
            values = {_SYNONYMS.get(key, key): value for key, value in values.items()}
        return values


_SYNONYMS = {"camera": "cameras", "observation": "observations", "actions": "action", "fps": "rate"}
FieldsLike: TypeAlias = Fields | Mapping[str, Any] | Sequence[str] | None


@dataclass(frozen=True)
class Described:
    """A dataset's path that carries its `Fields` through any function which takes a path."""

    path: Path
    fields: Fields

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


DataPath: TypeAlias = str | os.PathLike[str]


def fields_of(path: DataPath, fields: FieldsLike = None) -> Fields:
    """Give `fields`, or else those that the path carries."""
    if fields:
        return Fields.parse(fields, "fields")
    return said if isinstance(said := getattr(path, "fields", None), Fields) else Fields()


def described(path: DataPath, fields: FieldsLike = None) -> Path | Described:
    """Join a path and what is said of its fields."""
    return Described(Path(path), said) if (said := fields_of(path, fields)) else Path(path)
