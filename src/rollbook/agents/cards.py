"""Read the card of any agent's checkpoint, without torch."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, UsageError
from rollbook.core.manifest import MAX_BYTES, check_format_version
from rollbook.core.settings import explain

FORMAT_VERSION = 1
CARD_FILE = "checkpoint.json"

AnyCard = TypeVar("AnyCard", bound=BaseModel)


def read_description(folder: Path) -> dict[str, Any]:
    """Read a card as plain values."""
    path = folder / CARD_FILE
    if not path.is_file():
        raise UsageError(f"{folder} is not a checkpoint: it has no {CARD_FILE}")
    document: dict[str, Any] = read_json(path, DataError, MAX_BYTES)
    check_format_version(document, FORMAT_VERSION, path)
    return document


def read_card(folder: Path, model: type[AnyCard]) -> AnyCard:
    """Read and check a card."""
    try:
        return model.model_validate(read_description(folder))
    except ValidationError as error:
        raise DataError(explain(error, str(folder / CARD_FILE))) from None


def kind_of(folder: Path) -> object:
    """Give the `kind` of agent that a checkpoint holds."""
    config = read_description(folder).get("config")
    return config.get("kind") if isinstance(config, dict) else None
