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
    from rollbook.core.games import Game
    from rollbook.core.needs import Needs
    from rollbook.core.reads.declared import Files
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
    """See `register_format`."""

    detect: Function | None
    open: Function | None
    write: Function | None
    options: tuple[str, ...]


class Agent(NamedTuple):
    """See `register_agent`."""

    train: Function
    load: Function
    needs: "Needs"


class Transform(NamedTuple):
    """See `register_transform`."""

    function: Function
    keeps_meaning: bool


class Consumer(NamedTuple):
    """See `register_consumer`."""

    format: str
    convert: Function
    render: Mapping[str, Any]
    finish: Function | None
    files: tuple[str, ...]
    keeps_final: bool


REGISTRIES: dict[str, Registry[Any]] = {}
_LOADED: set[str] = set()
_METAWORLD = "rollbook.suites.metaworld.catalogue:register"

TASKS: "Registry[Task]" = Registry("task", _METAWORLD)
SUITES: Registry[tuple[str, ...]] = Registry("suite", _METAWORLD)
GAMES: "Registry[Game]" = Registry("game", "rollbook.suites.atari.catalogue:register")
FAMILIES: Registry[Function] = Registry("family", "rollbook.suites.families.catalogue:register")
FORMATS: Registry[Format] = Registry("format", "rollbook.data.catalogue:register")
AGENTS: Registry[Agent] = Registry("agent", "rollbook.agents.catalogue:register")
CONSUMERS: Registry[Consumer] = Registry("consumer", "rollbook.consumers.catalogue:register")
TRANSFORMS: Registry[Transform] = Registry(
    "transform", "rollbook.data.transforms.catalogue:register"
)


def add_task(task: "Task") -> None:
    """Register a task. For a user's, rollbook notes what its simulator reads."""
    if source := plugins.caller():
        from rollbook.core.reads.declared import DeclaredFiles, SimulatorMaker

        files = DeclaredFiles(task.files, f"the task {task.name}", source.caller)
        task = dataclasses.replace(task, make=SimulatorMaker(task.name, task.make, files))
    TASKS.add(task.name, task)


def register_suite(name: str, tasks: "Iterable[Task | str]") -> None:
    """Let `name` stand for several tasks: new `Task`s, or the names of registered ones."""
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
) -> None:
    """Teach rollbook to read a format, to write it, or both.

    `detect(path)` tells whether `path` is in it, and may give the folder to read in place of True.
    `open(path)` gives a `Dataset` or a list of episodes. `write(episodes, out)` fills the folder
    `out`, and also gets the keys of `export` that `options` names.
    """
    if (detect is None) != (open is None) or not (open or write):
        raise UsageError(f"the format {name} needs `detect` and `open`, or `write`, or all three")
    check_functions(
        **{k: f for k, f in {"detect": detect, "open": open, "write": write}.items() if f}
    )
    FORMATS.add(name, Format(detect, open, write, tuple(options)))


def register_agent(
    name: str,
    train: Function,
    load: Function,
    *,
    threads: int | None = None,
    mem_mb: int | None = None,
    runtime: int | None = None,
    gpus: int | None = None,
    files: "Files" = (),
) -> None:
    """Add a `kind` of agent.

    `train(datasets, out, options, seed)` saves what it learns in the folder `out`, and
    `load(out)` makes a `Policy` of that. `threads`, `mem_mb`, `runtime` (in minutes) and `gpus` are
    what its jobs ask a cluster for.

    An edit of a file that either function opens makes the agent stale. `files` adds files and
    folders that rollbook cannot see them open, such as those that another program reads.
    """
    from rollbook.core.needs import Needs

    check_functions(train=train, load=load)
    if files and (source := plugins.caller()):
        from rollbook.core.reads.declared import DeclaredFiles

        declared = DeclaredFiles(files, f"the agent {name}", source.caller)
        train, load = declared.noted_by(resolve(train)), declared.noted_by(resolve(load))
    needs = {"threads": threads, "mem_mb": mem_mb, "runtime": runtime, "gpus": gpus}
    AGENTS.add(name, Agent(train, load, Needs.parse(needs, f"the agent {name}")))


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

    `convert(episode, **options)` gives the episode as the program wants it, which is then written
    in `format`, without its final observation unless it `keeps_final`. `render` holds the keys that
    its pictures need. `finish(out, name, features)` may add files. `files` names the options that
    are paths, whose content counts for the key.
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
