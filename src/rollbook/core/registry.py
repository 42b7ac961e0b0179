"""Tasks, formats, agents and the like by name. Built-in ones register as a user's do.

Nothing is imported before a name is looked up, and no name in a data file imports anything.
"""

import dataclasses
import importlib
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from rollbook.core import plugins
from rollbook.core.errors import UsageError, shorten, unknown_name

if TYPE_CHECKING:
    from rollbook.core.needs import Rate
    from rollbook.core.protocol import Protocol
    from rollbook.core.task import Task

Entry = TypeVar("Entry")
Function = Callable[..., Any] | str  # a text, `module:name`, is imported when it is first called

NAME = r"[A-Za-z][A-Za-z0-9_-]{0,63}"


def resolve(function: Function) -> Callable[..., Any]:
    """Import a function that is given as `module:name`."""
    if not isinstance(function, str):
        return function
    module, _, name = function.partition(":")
    found: Callable[..., Any] = getattr(importlib.import_module(module), name)
    return found


class Registry(Generic[Entry]):
    """The things of one kind. `built_in` is the function that registers rollbook's own."""

    def __init__(self, kind: str, built_in: str | None = None) -> None:
        self.kind, self._built_in = kind, built_in
        self._entries: dict[str, Entry] = {}
        self._sources: dict[str, plugins.Source] = {}  # of users' entries
        REGISTRIES[kind] = self

    def add(self, name: str, entry: Entry, source: plugins.Source | None = None) -> None:
        """Register an entry. A user's may replace an earlier one, as in a notebook's cell."""
        self._load_built_in()
        if source := source or plugins.caller():
            if not isinstance(name, str) or not re.fullmatch(NAME, name):
                raise UsageError(
                    f"{shorten(name)} cannot be the name of a {self.kind}; start with a letter, "
                    "and use up to 64 letters, digits, _ and -"
                )
            if name in self._entries and name not in self._sources:
                raise UsageError(f"the {self.kind} {name} is built in; choose another name")
            if name in self._sources and source.clashes_with(self._sources[name]):
                raise UsageError(
                    f"{self._sources[name].caller} registers the {self.kind} {name} too"
                )
            self._sources[name] = source
            plugins.note_reads()
        self._entries[name] = entry

    def find(self, name: str) -> Entry | None:
        """Give the entry, if there is one."""
        self._load_built_in()
        if name and name not in self._entries:
            plugins.discover()
        return self._entries.get(name)

    def get(self, name: str) -> Entry:
        """Give the entry, or raise an error with the nearest name."""
        if (entry := self.find(name)) is None:
            raise unknown_name(self.kind, name, self.all())
        return entry

    def all(self) -> dict[str, Entry]:
        """Give every entry by its name, the built-in ones first."""
        self._load_built_in()
        plugins.discover()
        return dict(self._entries)

    def plugins_of(self, names: Iterable[str]) -> tuple[Path, ...]:
        """List the users' files that registered any of `names`."""
        return tuple(source.plugin for source in map(self.source_of, names) if source)

    def source_of(self, name: str) -> plugins.Source | None:
        """Tell where a user registered `name`. None: it is built in, or unknown."""
        self.find(name)
        return self._sources.get(name)

    def users(self) -> list[tuple[str, Entry, plugins.Source]]:
        """List what users have registered so far."""
        return [(name, self._entries[name], source) for name, source in self._sources.items()]

    def _load_built_in(self) -> None:
        if self._built_in and self._built_in not in _LOADED:
            _LOADED.add(self._built_in)
            with plugins.built_in():
                resolve(self._built_in)()


class Format(NamedTuple):
    """How a format is read and written, and what it can hold. See `register_format`."""

    detect: Function | None
    open: Function | None
    write: Function | None = None
    options: tuple[str, ...] = ()
    looks_like: str = ""  # what `detect` looks for, for the error about an unknown path
    takes_fields: bool = False  # `open` takes a user's `Fields` as a second argument
    version: int = 1  # raised whenever `write` gives other bytes for the same episodes
    libraries: tuple[str, ...] = ()  # whose versions an export's manifest records
    rate: "Rate | None" = None  # what an export costs
    folder: str = "exports/{format}/{name}"  # of an export, in a project's `data/`
    holds_episodes: bool = True  # and not only some steps of each
    check: Function | None = None  # validates a folder that does not hold episodes
    holds_name: bool = False  # `write` takes the dataset's `name`
    is_under_name: bool = False  # its readers look for it in a folder of that name
    writes_subfolder: bool = False  # an export's manifest may lie one folder above the data
    adds_splits: bool = True  # an export of data without splits gets `train` and `val`
    counts_final_as_step: bool = False  # its readers count the final observation as a step
    is_for_rewards: bool = False  # programs for reinforcement learning read it
    is_own: bool = False  # only rollbook writes it, so any fault in it is damage
    writes_blocks: bool = False  # `write` goes by the stream's blocks, so parts can do its work
    refers_to_inputs: bool = False  # it holds no episodes, and is read through other datasets
    draws_in_parallel: bool = False  # an export shares out the drawing of frames on demand
    # Options with which `write` takes compressed pictures over as they are, if it can.
    copy_options: Mapping[str, Any] | None = None
    # Picks from a remote folder's names those that `inspect` reads, if they are of this format.
    files_without_videos: Function | None = None
    hub_tag: Function | None = None  # gives the tag that its own loader asks the Hub for


class Transform(NamedTuple):
    """A registered transform of episodes. `register_transform` describes the fields."""

    function: Function
    keeps_meaning: bool


class Consumer(NamedTuple):
    """A registered training program. `register_consumer` describes the fields."""

    format: str
    convert: Function
    render: Mapping[str, Any]
    finish: Function | None
    files: tuple[str, ...]
    keeps_final: bool
    by_suite: Mapping[str, "Consumer"] = {}  # its other ways with some tasks, in the same format

    def for_task(self, task: str) -> "Consumer":
        """Give the program's way with one task."""
        own = (entry for suite, entry in self.by_suite.items() if task in SUITES.get(suite))
        return next(own, self)


REGISTRIES: dict[str, Registry[Any]] = {}
_LOADED: set[str] = set()
_SUITES = "rollbook.suites.registration:register"

TASKS: "Registry[Task]" = Registry("task", _SUITES)
SUITES: Registry[tuple[str, ...]] = Registry("suite", _SUITES)
PROTOCOLS: "Registry[Protocol]" = Registry("protocol", _SUITES)
# Functions `(episode, dataset, task)` that give a `Recording`, or None if it is not of their suite.
RECORDINGS: Registry[Function] = Registry("kind of recording", _SUITES)
FORMATS: Registry[Format] = Registry("format", "rollbook.data.formats.registration:register")
CONSUMERS: Registry[Consumer] = Registry("consumer", "rollbook.consumers.registration:register")
TRANSFORMS: Registry[Transform] = Registry(
    "transform", "rollbook.data.transforms.registration:register"
)
# The entries of these are of classes from the layers above: `FamilyMaker`, `Agent` and `Stage`.
FAMILIES: Registry[Any] = Registry("family", "rollbook.suites.families.registration:register")
AGENTS: Registry[Any] = Registry("agent", "rollbook.agents.registration:register")
STAGES: Registry[Any] = Registry("stage", "rollbook.stages.registration:register")


def add_task(task: "Task") -> None:
    """Register a task. For a user's, rollbook notes what its simulator reads."""
    if source := plugins.caller():
        from rollbook.core.reads.declared import DeclaredFiles, SimulatorMaker

        files = DeclaredFiles(task.files, f"the task {task.name}", source.caller)
        task = dataclasses.replace(task, make=SimulatorMaker(task.name, task.make, files))
    TASKS.add(task.name, task)


def register_suite(name: str, tasks: "Iterable[Task | str]") -> None:
    """Let one name stand for several tasks.

    Args:
        name: What the parameters and `--tasks` call the group.
        tasks: The names of registered tasks, or new `Task`s, which are registered with it.

    """
    names = []
    for task in [tasks] if isinstance(tasks, str) else tasks:
        if not isinstance(task, str):
            add_task(task)
        names.append(task if isinstance(task, str) else task.name)
    SUITES.add(name, tuple(names))


def register_format(
    name: str,
    detect: Function | None = None,
    open: Function | None = None,
    write: Function | None = None,
    *,
    options: Iterable[str] = (),
    version: int = 1,
    libraries: Iterable[str] = (),
    takes_fields: bool = False,
    holds_name: bool = False,
    is_for_rewards: bool = False,
) -> None:
    """Teach rollbook to read a format, to write it, or both.

    Args:
        name: What `export.formats` and `--format` call it.
        detect: A function `(path)` that tells whether a path is in this format. In place of True,
            it may give the folder to read.
        open: A function `(path)` that gives a `Dataset` or a list of episodes.
        write: A function `(episodes, out)` that fills the folder `out`.
        options: Keys of the section `export` that `write` gets as further arguments.
        version: Raise it to have all exports in this format written again.
        libraries: The distributions whose versions an export's manifest records.
        takes_fields: Whether `open` is also given the user's `Fields`, when there are any.
        holds_name: Whether `write` is also given the dataset's `name`.
        is_for_rewards: Whether reinforcement-learning programs read it. A project that lists it
            under `export.formats` then exports its agents' recordings in it too.

    """
    if (detect is None) != (open is None) or not (open or write):
        raise UsageError(f"the format {name} needs `detect` and `open`, or `write`, or all three")
    check_functions(
        **{k: f for k, f in {"detect": detect, "open": open, "write": write}.items() if f}
    )
    declared = Format(
        detect,
        open,
        write,
        tuple(options),
        version=version,
        libraries=tuple(libraries),
        takes_fields=takes_fields,
        holds_name=holds_name,
        is_for_rewards=is_for_rewards,
    )
    FORMATS.add(name, declared)


def register_transform(name: str, transform: Function, *, keeps_meaning: bool = False) -> None:
    """Add a transform for `datasets:`.

    Args:
        name: What the parameters call it.
        transform: A function `(episode, **options)` that gives a new episode, or None to leave
            it out.
        keeps_meaning: Whether the actions and observations that it changes still mean what the
            task's own do, as after mirroring or smoothing. Without it, an agent that learns from
            changed ones is not played in a simulator.

    """
    check_functions(transform=transform)
    TRANSFORMS.add(name, Transform(transform, keeps_meaning))


def register_consumer(
    name: str,
    format: str,
    convert: Function,
    *,
    render: Mapping[str, Any] | None = None,
    finish: Function | None = None,
    files: Iterable[str] = (),
    keeps_final: bool = False,
) -> None:
    """Describe a program that trains on exported data, for `--for NAME`.

    Args:
        name: What `--for` and `export.for` call it.
        format: The format that the program reads.
        convert: A function `(episode, **options)` that gives the episode as the program wants it.
        render: The keys of the section `render` that its pictures need.
        finish: A function `(out, name, features)` that may add files to the export.
        files: The options that are paths. Their content counts for the export's key.
        keeps_final: Whether the observation after an episode's last action is written too.

    """
    check_functions(convert=convert, **({"finish": finish} if finish else {}))
    entry = Consumer(format, convert, dict(render or {}), finish, tuple(files), keeps_final)
    CONSUMERS.add(name, entry)


def check_functions(**functions: object) -> None:
    """Refuse an argument that is no `Function`."""
    for name, function in functions.items():
        if not callable(function) and not (isinstance(function, str) and ":" in function):
            raise UsageError(f"`{name}` must be a function, found {shorten(function)}")


def for_workers() -> tuple[list[Path], list[bytes]]:
    """Pack what users have registered, for `restore` in a new process."""
    entries = [(kind, *each) for kind, known in REGISTRIES.items() for each in known.users()]
    loose = [entry for entry in entries if not entry[-1].batch]  # no file would register them
    return plugins.loaded_files(), [packed for entry in loose if (packed := plugins.pack(entry))]


def restore(files: list[Path], entries: list[bytes]) -> None:
    """Register in a worker what its parent had."""
    plugins.load_plugins(*files)
    for kind, *entry in filter(None, map(plugins.unpack, entries)):
        REGISTRIES[kind].add(*entry)
