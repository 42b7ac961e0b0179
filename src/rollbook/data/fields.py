"""`Fields`: which of a dataset's fields play which role, where its reader cannot know."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Names, Settings, as_list, setting
from rollbook.data.remote.fetching import fetched


class Fields(Settings):
    """How to read a dataset. Name fields as `rollbook inspect` lists them, or by their keys."""

    action: Names = setting((), "The action, or its parts in the order in which to join them.")
    cameras: Names = setting((), "The fields that hold images.")
    instruction: str | None = setting(None, "The field or attribute with the task in words.")
    reward: str | None = setting(None, "The field with each action's reward.")
    observations: Names = setting((), "Fields to read as plain numbers, such as a float image.")
    channels: Literal["rgb", "bgr"] | None = setting(
        None, "The order of colours in the stored images.", shown="the layout's usual one"
    )
    action_row: Literal["next"] | None = setting(
        None, "`next` if row t + 1 holds the action that was chosen on observation t."
    )
    rate: Annotated[float, Field(ge=1e-3, le=1e6)] | None = setting(
        None, "Steps a second, for files that state none, or at which to sample a recording."
    )
    clock: Literal["log", "header"] | None = setting(
        None, "A message's time: when it was logged, or the stamp in its header.", shown="log"
    )
    latched: Names = setting((), "A recording's topics that are only sent when they change.")
    origin: str | None = setting(
        None, "What conditions know its episodes by, as `origin`.", shown="its name", max_length=200
    )

    def __bool__(self) -> bool:
        return any(self.model_dump().values())

    def with_origin(self, origin: str | None) -> Self:
        """Give them with another origin. Without one, they are just what a reader needs."""
        return self.model_copy(update={"origin": origin})

    @model_validator(mode="before")
    @classmethod
    def _read_text(cls, values: Any) -> Any:
        """Parse the form of `--fields`, such as `action=a,b` or `action=a,cameras=c`."""
        if isinstance(values, str | list | tuple):
            named: dict[str, str] = {}
            key = ""
            for part in as_list(
                ",".join(map(str, [values] if isinstance(values, str) else values))
            ):
                if "=" in part:
                    key, _, part = part.partition("=")
                if not key or not part:
                    raise UsageError(
                        f"expected KEY=NAME, such as action=joints, found {shorten(values)}"
                    )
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
    return given if isinstance(given := getattr(path, "fields", None), Fields) else Fields()


def described(path: DataPath, fields: FieldsLike = None) -> Path | Described:
    """Attach `fields` to a path, so that whichever function opens it reads it that way.

    A URL is fetched first, so that all of those read the same copy.
    """
    local = fetched(path)
    return Described(local, given) if (given := fields_of(path, fields)) else local
