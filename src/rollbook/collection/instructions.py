"""The wordings of each task: the built-in catalogue (model-written), or a user's file."""

import functools
import re
import unicodedata
from pathlib import Path

from rollbook.core.documents import read_json
from rollbook.core.errors import UsageError, shorten
from rollbook.envs.metaworld.catalogue import check_task

CATALOGUE = Path(__file__).with_name("instructions.json")
MAX_BYTES = 512  # the width of `observation/instruction` in RLDS

_FORM = '[{"env": "reach-v3", "description": ["...", "..."]}, ...]'


def wordings_of(task: str, file: Path | None = None) -> list[str]:
    """Give a task's wordings from `file`, or from the catalogue if no file is named."""
    wordings = read_instructions(file) if file else _catalogue()
    if check_task(task) not in wordings:
        raise UsageError(f"{file} has no entry for {task}; add one, or use the built-in catalogue")
    return list(wordings[task])


def read_instructions(path: Path) -> dict[str, list[str]]:
    """Read a list of `{"env": task, "description": text or [texts]}` entries."""
    entries = read_json(path)
    if not isinstance(entries, list):
        raise UsageError(f"{path}: expected a list of the form {_FORM}")
    wordings: dict[str, list[str]] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            task, texts = _parse_entry(entry)
            if task in wordings:
                raise UsageError(f"{task} has an entry already")
        except UsageError as error:
            raise UsageError(f"{path}, entry {number}: {error}") from None
        wordings[task] = texts
    return wordings


@functools.cache
def _catalogue() -> dict[str, list[str]]:
    return read_instructions(CATALOGUE)


def _parse_entry(entry: object) -> tuple[str, list[str]]:
    if not isinstance(entry, dict) or not {"env", "description"} <= entry.keys():
        raise UsageError(f'expected the keys "env" and "description", found {shorten(entry)}')
    task = check_task(str(entry["env"]).strip())
    texts = entry["description"]
    if isinstance(texts, str):
        texts = [texts]
    if not isinstance(texts, list) or not texts:
        raise UsageError(f"the description of {task} must be a text or a list of texts")
    return task, [_check_text(text) for text in texts]


def _check_text(text: object) -> str:
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"a description must be a text with words in it, found {shorten(text)}")
    if re.search("[\0\ud800-\udfff]", text):
        raise UsageError(f"{shorten(text)} holds a NUL or half of a surrogate pair")
    # Texts that look alike must be the same words to a policy.
    plain = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()
    size = len(plain.encode())
    if size > MAX_BYTES:
        raise UsageError(f"{shorten(text)} takes {size} bytes in UTF-8; the limit is {MAX_BYTES}")
    return plain
