"""Parameters of an agent that is run by commands."""

from pydantic import Field, JsonValue

from rollbook.agents.cards import RegisteredConfig
from rollbook.agents.remote.config import ServerConfig


class CommandConfig(RegisteredConfig):
    """How it is trained. Its `options` can be named in the command."""

    train: str = Field(min_length=1)


class Serving(ServerConfig):
    """How it is played. A checkpoint never holds this, since reading one must run nothing."""

    serve: str = Field(min_length=1)
    wait: float = Field(default=600, gt=0, le=86_400, exclude=True)
    timeout: float = Field(default=120, gt=0, le=86_400, exclude=True)
    options: dict[str, JsonValue] = Field(default_factory=dict)
