"""Parameters of an agent that is run by commands."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from rollbook.agents.command import template
from rollbook.agents.entries import DataParams
from rollbook.agents.external import ExternalEntry, TrainedHereConfig
from rollbook.agents.remote.config import ServerConfig
from rollbook.core.errors import UsageError
from rollbook.core.places import outside_input
from rollbook.core.settings import Settings, as_list
from rollbook.data.export.config import check_format
from rollbook.data.formats.registration import FORMAT_FOR_COMMANDS


class CommandConfig(TrainedHereConfig):
    """How a command agent is trained. Its `options` can be named in the command."""

    train: str = Field(min_length=1)


class Serving(ServerConfig):
    """How a command agent is played. No checkpoint holds this, as reading one must run nothing."""

    serve: str = Field(min_length=1)
    wait: float = Field(default=600, gt=0, le=86_400, exclude=True)
    timeout: float = Field(default=120, gt=0, le=86_400, exclude=True)
    options: dict[str, JsonValue] = Field(default_factory=dict)


class ExportedData(DataParams):
    """What a command learns from."""

    format: Annotated[str, AfterValidator(check_format)] = FORMAT_FOR_COMMANDS


class CommandEntry(CommandConfig, Serving, ExternalEntry):
    """The entry of an agent in a repository of its own."""

    data: ExportedData = ExportedData()
    conda: str | None = None  # a file, a folder or a name
    code: Annotated[tuple[Path, ...], BeforeValidator(as_list)] = ()  # counts for the key

    @property
    def export_format(self) -> str:
        """The format of `{data}`."""
        return self.data.format

    @property
    def reads_privileged_state(self) -> bool:
        """Whether its server is sent the whole state, which it must then have trained on."""
        return self.inputs == "state" or self.map.get("state") == "observation.state"

    @property
    def serving(self) -> Serving:
        """How its server is started and reached."""
        return self.part(Serving)

    @property
    def workplace(self) -> tuple[tuple[Path, ...], str | None]:
        """Its `code` with the file of its environment, and that environment."""
        code, conda = [outside_input(path) for path in self.code], self.conda
        if conda and (conda.endswith((".yaml", ".yml")) or Path(conda).is_dir()):
            place = outside_input(Path(conda))
            conda = str(place.absolute())
            if not place.is_dir():
                code.append(place)
        if absent := [path for path in code if not path.exists()]:
            raise UsageError(f"{absent[0]} does not exist")
        return tuple(code), conda

    def training(self, config: type[Settings]) -> Settings:
        """Give the keys that decide what it learns. An option that only `serve` names does not."""
        unused = template.options_in(self.serve, self.options) - template.options_in(
            self.train, self.options
        )
        options = {key: value for key, value in self.options.items() if key not in unused}
        return self.part(config).model_copy(update={"options": options})

    @model_validator(mode="after")
    def _check_commands(self) -> Self:
        for key, names in template.PLACEHOLDERS.items():
            try:
                template.check(getattr(self, key), names, self.options)
            except UsageError as error:
                raise UsageError(f"{key}: {error}") from None
        if self.data.weights and "{weights}" not in self.train:
            raise UsageError("data.weights would be ignored, since `train` does not name {weights}")
        return self
