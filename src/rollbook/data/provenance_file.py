"""Keep the episodes' provenance beside a user's format, which has no place for it."""

from collections.abc import Sequence
from pathlib import Path

from rollbook.artifacts.manifest import MAX_BYTES, check_format_version
from rollbook.core.dataset import Dataset
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError
from rollbook.core.provenance import Provenance

FILE = "rollbook-provenance.json"
FORMAT_VERSION = 1


def write_provenance(folder: Path, texts: Sequence[str]) -> None:
    """Write each episode's provenance, as `Provenance.as_text` gave it, into `folder`."""
    write_json(folder / FILE, {"episodes": list(texts), "format_version": FORMAT_VERSION})


def attach_provenance(dataset: Dataset, folder: Path) -> None:
    """Give a dataset the provenance that `folder` holds, if it holds any."""
    if not (path := folder / FILE).is_file():
        return
    document = read_json(path, DataError, MAX_BYTES)
    check_format_version(document, FORMAT_VERSION, path)
    texts = document.get("episodes")
    if not isinstance(texts, list) or len(texts) != len(dataset):
        raise DataError(
            f"{path} does not list the {len(dataset)} episodes that {folder} has now; "
            "delete it to let them count as new episodes"
        )
    dataset.provenances = [Provenance.from_text(text, str(path)) for text in texts]
