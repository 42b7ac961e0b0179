"""Have Python report the files that are opened, and wrap the readers that it cannot see."""

import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rollbook.core.reads import ledger
from rollbook.core.reads.callers import IMPORTERS, Caller, author_of, author_of_frame, caller_of
from rollbook.core.reads.digests import Kind
from rollbook.core.reads.mujoco_files import files_of_model, files_of_spec, files_of_xml

# Python's audit events that make or remove a path: the places of the path among their arguments,
# and of the descriptor of the folder that it starts from.
_WRITES = {
    "tempfile.mkstemp": (0, None),
    "tempfile.mkdtemp": (0, None),
    "os.mkdir": (0, 2),
    "os.remove": (0, 1),
    "os.rename": (1, 3),
}
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = frozenset({"open", "exec", *_LISTINGS, *_WRITES})
_NOT_FILES = ("/dev/", "/proc/", "/sys/")
# Libraries keep their own settings, caches and credentials here, and in hidden folders.
_OF_LIBRARIES = (
    "/etc/",
    "/lib",
    "/run/",
    "/usr/",
    "/var/",
    f"{sys.prefix}/",
    f"{sys.base_prefix}/",
)


def _of_path(path: Any) -> Iterable[Path]:
    return files_of_model(Path(os.fsdecode(path)))


def _of_text(xml: str) -> Iterable[Path]:
    return files_of_xml(xml, Path())


# By module: functions that read files in compiled code, and the files that a first argument means.
_MODEL_LOADERS: dict[str, Callable[[Any], Iterable[Path]]] = {
    "MjModel.from_xml_path": _of_path,
    "MjModel.from_binary_path": _of_path,
    "MjModel.from_xml_string": _of_text,
    "MjSpec.from_file": _of_path,
    "MjSpec.from_string": _of_text,
    "MjSpec.compile": files_of_spec,
}
_READERS = {
    "cv2": ("imread",),
    "h5py": ("File.__init__",),
    "pyarrow.parquet": ("read_table", "ParquetFile.__init__"),
    "safetensors.numpy": ("load_file",),
    "safetensors.torch": ("load_file",),
    "rollbook.data.opening": ("open_damaged",),
}
_inside = threading.local()  # hashing a file opens it too


@functools.cache
def install() -> None:
    """Start noting what users' code reads. It lasts as long as the process."""
    import wrapt

    sys.addaudithook(_audit)
    for name in ("exists", "is_file", "is_dir"):
        setattr(Path, name, _noting_absence(getattr(Path, name)))
    for name in ("exists", "isfile", "isdir"):
        setattr(os.path, name, _noting_absence(getattr(os.path, name)))
    importlib.import_module = _noting_module(importlib.import_module)
    wrapt.register_post_import_hook(_wrap_model_loaders, "mujoco")
    for module in _READERS:
        wrapt.register_post_import_hook(_wrap_readers, module)


@contextmanager
def _users_call() -> Iterator[Caller | None]:
    """Yield the user's code that is running. Whatever the block opens is not noted."""
    if getattr(_inside, "is_set", False):
        yield None
        return
    _inside.is_set = True
    try:
        caller = caller_of(sys._getframe(), is_thread_of_job=ledger.is_thread_of_job())
        with suppress(OSError, ValueError, TypeError):  # a bad path is for the call to refuse
            yield caller
    finally:
        _inside.is_set = False


def _audit(event: str, arguments: tuple[Any, ...], events: Container[str] = _EVENTS) -> None:
    """`events` is bound here, since a hook outlives its module's names when Python ends."""
    if event not in events or getattr(_inside, "is_set", False):
        return
    if event == "exec":
        _on_import(arguments[0])
        return
    if sys._getframe(1).f_code.co_filename.startswith(IMPORTERS):
        return  # as below, but an import of torch opens too many files to walk the stack for each
    place, folder = _WRITES.get(event, (0, None))
    if isinstance(arguments[place], int) or (folder and arguments[folder] not in (None, -1)):
        return
    with _users_call() as caller:
        if caller is None or caller.is_source_reader:
            return
        path = Path(os.fsdecode(arguments[place] or "."))
        if event == "open":
            _on_open(path, arguments[1], arguments[2], caller)
        elif event in _WRITES:
            if event != "os.mkdir" or not path.exists():
                ledger.note_write(path)
        # The working directory and those above it fill with results as a run goes on.
        elif caller.is_direct and not Path.cwd().is_relative_to(path.resolve()):
            _note(path, "names", caller)


def _on_open(path: Path, mode: str | None, flags: int, caller: Caller) -> None:
    """`mode` is None for `os.open`, whose path may start from any folder."""
    access = flags & (os.O_ACCMODE | os.O_TRUNC | os.O_APPEND)
    is_missed = caller.is_direct and mode is not None and not path.exists()
    if access in (os.O_RDONLY, os.O_RDWR) and (is_missed or path.is_file()):
        _note(path, "bytes", caller)
    if access != os.O_RDONLY and not path.is_dir():
        ledger.note_write(path)


def _on_import(code: Any) -> None:
    if getattr(code, "co_name", "") == "<module>" and author_of(code.co_filename) == "user":
        with _users_call() as caller:
            if (path := Path(code.co_filename)).is_file():
                ledger.note_import(path, caller)


def _note(path: Path, kind: Kind, caller: Caller) -> None:
    """Note a read, unless the file is a library's own affair."""
    whole, project = str(path.absolute()), f"{Path.cwd()}/"
    if whole.startswith(_NOT_FILES) or author_of(whole) == "rollbook":
        return
    if whole.startswith(project):
        is_libraries = "/." in whole[len(project) - 1 :].replace("/../", "/")
    else:
        is_libraries = whole.startswith((*_OF_LIBRARIES, f"{Path.home()}/."))
    if caller.is_direct or (author_of(whole) == "user" and not is_libraries):
        ledger.note_read(path, kind, caller)


def _noting_absence(check: Callable[..., bool]) -> Callable[..., bool]:
    """Wrap `exists` and the like: a file that code looked for in vain may turn up later."""

    @functools.wraps(check)
    def checked(path: Any, **options: Any) -> bool:
        is_there = check(path, **options)
        if not is_there and author_of_frame(sys._getframe(1)) == "user":
            with _users_call() as caller:
                if caller and not os.path.lexists(path):
                    _note(Path(os.fsdecode(path)), "bytes", caller)
        return is_there

    return checked


def _noting_module(import_module: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an import by name, as of `gym.register`'s entry point, which may be loaded already."""

    @functools.wraps(import_module)
    def imported(name: str, package: str | None = None) -> Any:
        module = import_module(name, package)
        file = getattr(module, "__file__", None) or ""
        is_entry_point = sys._getframe(1).f_code.co_name == "load_env_creator"
        if file.endswith(".py") and (is_entry_point or author_of(file) == "user"):
            with _users_call() as caller:
                if caller or (is_entry_point and author_of(file) == "user"):
                    ledger.note_read(Path(file), "python", caller or Caller())
        return module

    return imported


def _wrap_model_loaders(mujoco: Any) -> None:
    """A model's files count wherever they lie, also in an installed package."""

    def note(files_of: Callable[[Any], Iterable[Path]], given: Any, caller: Caller) -> None:
        for file in files_of(given):
            ledger.note_read(file, "bytes", caller)

    for name, files_of in _MODEL_LOADERS.items():
        _wrap(mujoco, name, functools.partial(note, files_of), is_static="from_" in name)


def _wrap_readers(module: Any) -> None:
    def note(given: Any, caller: Caller) -> None:
        if (path := Path(os.fsdecode(given))).exists():
            _note(path, "bytes", caller)

    for name in _READERS[module.__name__]:
        _wrap(module, name, note, skips=name.endswith("__init__"))


def _wrap(
    module: Any,
    name: str,
    note: Callable[[Any, Caller], None],
    *,
    skips: int = 0,
    is_static: bool = False,
) -> None:
    """Call `note` with the first argument of `module.name` after the `skips` first ones."""
    *classes, attribute = name.split(".")
    holder = functools.reduce(getattr, classes, module)
    function = getattr(holder, attribute)

    @functools.wraps(function)
    def noting(*arguments: Any, **options: Any) -> Any:
        given = [*arguments, *options.values()][skips:]
        with _users_call() as caller:
            if caller and given:
                note(given[0], caller)
                if {"w", "w-", "x", "a", "r+"} & {m for m in given[1:] if isinstance(m, str)}:
                    ledger.note_write(Path(os.fsdecode(given[0])))  # h5py's modes
        return function(*arguments, **options)

    setattr(holder, attribute, staticmethod(noting) if is_static else noting)
