"""The instructions of each task: those that it was registered with, or a user's file."""

import re
import unicodedata
from pathlib import Path

from rollbook.core.documents import read_json
from rollbook.core.errors import UsageError, shorten
from rollbook.core.places import outside_input
from rollbook.core.registry import TASKS

MAX_BYTES = 512  # the width of `observation/instruction` in RLDS

_FORM = '[{"env": "reach-v3", "description": ["...", "..."]}, ...]'


def instructions_of(task: str, file: Path | None = None) -> list[str]:
    """Give a task's instructions from `file`, or else its own. Without any, its name will do."""
    own = TASKS.get(task).instructions or [re.sub(r"-v\d+$|[-_]", " ", task)]
    if file is None:
        try:
            return [_check_text(text) for text in own]
        except UsageError as error:
            raise UsageError(f"the instructions of {task}: {error}") from None
    if task not in (listed := read_instructions(file if file.exists() else outside_input(file))):
        raise UsageError(f"{file} has no entry for {task}; add one, or use the task's own")
    return listed[task]


def read_instructions(path: Path) -> dict[str, list[str]]:
    """Read a list of `{"env": task, "description": text or [texts]}` entries."""
    entries = read_json(path)
    if not isinstance(entries, list):
        raise UsageError(f"{path}: expected a list of the form {_FORM}")
    listed: dict[str, list[str]] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            task, texts = _parse_entry(entry)
            if task in listed:
                raise UsageError(f"{task} has an entry already")
        except UsageError as error:
            raise UsageError(f"{path}, entry {number}: {error}") from None
        listed[task] = texts
    return listed


def _parse_entry(entry: object) -> tuple[str, list[str]]:
    if not isinstance(entry, dict) or not {"env", "description"} <= entry.keys():
        raise UsageError(f'expected the keys "env" and "description", found {shorten(entry)}')
    task = TASKS.get(str(entry["env"]).strip()).name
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
