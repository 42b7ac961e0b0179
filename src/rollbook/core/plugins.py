"""Run users' Python files, and trace an error back to their line."""

import importlib.util
import os
import pickle
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.core.errors import PluginError, RollbookError, UsageError
from rollbook.core.places import PROJECT_CODE

FOLDER = Path("workflow/plugins")
ENTRY_POINTS = "rollbook.plugins"

_OWN_CODE = Path(__file__).parents[1]


class Source(NamedTuple):
    """Where a user registered something."""

    caller: Path  # the file with the call
    plugin: Path  # the file that was being loaded, which may have imported the caller
    batch: int = 0  # numbers the plugins that were loaded together; 0 outside any

    def clashes_with(self, other: "Source") -> bool:
        """Tell whether two files that were loaded together both claim a name."""
        return 0 < self.batch == other.batch and self.caller != other.caller


_batches = count(1)
_loading: list[tuple[Path | None, int] | None] = []  # None: a built-in module
_files: dict[Path, bytes] = {}  # what each held when it ran
_users_code: set[Path] = set()  # files and folders
_scripts: set[Path] = set()
_searched: set[object] = set()


def load_plugins(*files: Path | str) -> None:
    """Run Python files that register tasks, families, formats, agents, transforms or stages.

    Args:
        *files: Their paths. A file that has run, and has not changed since, is not run again.

    """
    batch = next(_batches)
    for file in map(Path, files):
        if not file.is_file():
            raise UsageError(f"the plugin {file} {'is no file' if file.exists() else 'is missing'}")
        if _files.get(file.resolve()) != file.read_bytes():
            with _registering(file.resolve(), batch):
                run_file(file)


def discover() -> None:
    """Load the installed plugins, and those of the project in the working directory, once."""
    if _loading:  # a plugin that looks a name up sees those before it
        return
    if ENTRY_POINTS not in _searched:
        from importlib import metadata

        for entry in sorted(metadata.entry_points(group=ENTRY_POINTS), key=lambda e: e.name):
            with _registering(None, -1), blaming_plugins(f"the installed plugin {entry.name}"):
                _count_as_users(entry.module)
                if callable(loaded := entry.load()):
                    loaded()
        _searched.add(ENTRY_POINTS)
    if FOLDER.absolute() not in _searched:
        load_project_plugins()


def load_project_plugins() -> None:
    """Run those of the project's plugins that are new or changed."""
    files = sorted(FOLDER.glob("[!.]*.py"))
    if FOLDER.absolute() not in _searched:  # another project may have taken their names since
        _searched.intersection_update({ENTRY_POINTS})
        for file in files:
            _files.pop(file.resolve(), None)
    load_plugins(*files)
    _searched.add(FOLDER.absolute())


def run_file(file: Path) -> None:
    """Run a user's file unless it has run as it is, with `src/` and its folder on the path."""
    file = file.resolve()
    if _files.get(file) == (code := file.read_bytes()):
        return
    _users_code.update((file.parent, PROJECT_CODE.resolve()))
    if PROJECT_CODE.is_dir() and str(PROJECT_CODE.resolve()) not in sys.path:
        sys.path.insert(0, str(PROJECT_CODE.resolve()))
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # last, or a plugin `mujoco.py` would hide the library
    module = types.ModuleType(f"rollbook_plugin_{file.stem.replace('.', '_')}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    with blaming_plugins(_shown(file)):
        exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    _files[file] = code


def loaded_files() -> list[Path]:
    """List the users' files that have run."""
    return [file for file in _files if file.is_file()]


def is_script(file: Path) -> bool:
    """Tell whether a file that registered something was run by its user, and not by rollbook."""
    return file in _scripts


def caller() -> Source | None:
    """Tell whose code is registering something. None: rollbook's own."""
    if _loading and _loading[-1] is None:
        return None
    frames = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
    file = next(each for each in frames if not each.is_relative_to(_OWN_CODE)).absolute()
    plugin, batch = (_loading and _loading[-1]) or (None, 0)
    _users_code.add(file.parent if (file.parent / "__init__.py").exists() else file)
    if not batch:
        _scripts.add(file)
    return Source(file, plugin or file, batch)


def note_reads() -> None:
    """From now on, note the files that users' code reads. Without such code, nothing is hooked."""
    from rollbook.core.reads.hooks import install

    install()


def _count_as_users(module: str) -> None:
    from rollbook.core.reads.callers import count_as_users

    if spec := importlib.util.find_spec(module.partition(".")[0]):
        for place in spec.submodule_search_locations or filter(None, [spec.origin]):
            count_as_users(Path(place))


@contextmanager
def built_in() -> Iterator[None]:
    """Mark what is registered in the block as rollbook's own."""
    _loading.append(None)
    try:
        yield
    finally:
        _loading.pop()


@contextmanager
def _registering(file: Path | None, batch: int) -> Iterator[None]:
    # The command line turns MuJoCo's OpenGL off, and a user's environment may draw with it.
    if "ROLLBOOK_GL" in os.environ:
        os.environ["MUJOCO_GL"] = os.environ["ROLLBOOK_GL"]
    note_reads()
    _loading.append((file, batch))
    try:
        yield
    finally:
        _loading.pop()


@contextmanager
def blaming_plugins(culprit: str | None = None) -> Iterator[None]:
    """Turn an error that came through a user's code into a message with their file and line.

    Any other error passes, unless there is a `culprit` to name.
    """
    try:
        yield
    except (PluginError, MemoryError):
        raise
    except Exception as error:
        places = [(Path(f.filename), f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        text = (
            str(error) if isinstance(error, RollbookError) else f"{type(error).__name__}: {error}"
        )
        if isinstance(error, SyntaxError) and error.filename:
            places.append((Path(error.filename), error.lineno))
            text = f"{type(error).__name__}: {error.msg}"
        if own := [(file, line) for file, line in places if _is_users(file)]:
            raise PluginError(f"{_shown(own[-1][0])}, line {own[-1][1]}: {text}") from error
        if culprit is None or isinstance(error, RollbookError):
            raise
        raise PluginError(
            f"{culprit}: {text} (at {places[-1][0]}, line {places[-1][1]})"
        ) from error


def pack(value: object) -> bytes | None:
    """Pickle functions for a worker, also a notebook's. None if that cannot be done."""
    import cloudpickle

    with suppress(TypeError, pickle.PicklingError):
        return bytes(cloudpickle.dumps(value))
    return None


def unpack(packed: bytes) -> Any:
    """Undo `pack`, or give None for what refers to a module that this process cannot import."""
    with suppress(ImportError):
        return pickle.loads(packed)
    return None


def _is_users(file: Path) -> bool:
    # A project's environment may lie in the folder of a plugin.
    roots = (each for each in _users_code if file.is_relative_to(each))
    is_below = any("site-packages" not in file.relative_to(root).parts for root in roots)
    return is_below and not file.is_relative_to(_OWN_CODE)


def _shown(file: Path) -> str:
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
