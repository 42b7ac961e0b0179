"""Find the scripts and settings files that a shell command names, so that an edit of one counts."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rollbook.core.errors import UsageError
from rollbook.core.reads import ledger
from rollbook.core.reads.callers import Caller
from rollbook.core.reads.source import code_of

# Not .json or .txt, which a command is as likely to write as to read.
_SETTINGS = (".sh", ".yaml", ".yml", ".toml", ".gin", ".xml")
_WORD = re.compile(r"""[^\s'"=;&|<>()]+""")
_OUTPUT = re.compile(r">\s*\S+")


def note_scripts(texts: Iterable[str]) -> None:
    """Note the files that a command names, and the modules that its scripts import."""
    for file in _named_files(_WORD.findall(_OUTPUT.sub("", " ".join(texts)))):
        modules = [file] if file.suffix == ".py" else []
        with suppress(UsageError):  # it is written for another Python
            modules += code_of(modules).files
        for module in modules:
            ledger.note_read(module, "python", Caller())
        if not modules:
            ledger.note_read(file, "bytes", Caller())


def _named_files(words: list[str]) -> Iterator[Path]:
    folder = Path()
    for before, word in zip(["", *words], words, strict=False):
        path = folder / os.path.expanduser(word)  # noqa: PTH111 - it leaves an unknown ~user
        if before == "cd":
            folder = path
        elif before == "-m":
            module = folder / word.replace(".", "/")
            yield from filter(os.path.isfile, [Path(f"{module}.py"), module / "__main__.py"])
        elif word.endswith((".py", *_SETTINGS)) and os.path.isfile(path):  # noqa: PTH113 - it may be no path
            yield path
