"""A task of LIBERO behind `Simulator`, with the starts of each project's script."""

import functools
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError, UsageError, shorten, unknown_name
from rollbook.core.pickles import read_pickle
from rollbook.core.task import Observation
from rollbook.suites.libero.assets import asset_folder
from rollbook.suites.libero.benchmark import STEP_LIMITS, Problem
from rollbook.suites.libero.importing import import_libero
from rollbook.suites.libero.protocols import STARTS, Starts
from rollbook.suites.robosuite.simulator import Robosuite
from rollbook.suites.robosuite.tasks import Environment

_USUAL = "openpi"  # whose waiting steps an episode has without a protocol
_MOST_TRIES = 100  # to place the objects without overlap


class _Draw(NamedTuple):
    """All that decides what a reset draws."""

    generator: Any  # the state of numpy's global one
    builds: int  # how often LIBERO has built the scene before


class Libero(Robosuite):
    """Under a protocol, the seed of an episode is its number in that script."""

    def __init__(self, problem: Problem, /, protocol: str | None = None, **arguments: Any) -> None:
        """`arguments` are those of robosuite's environments."""
        if protocol is not None and protocol not in STARTS:
            raise unknown_name("protocol", protocol, STARTS)
        self._problem, self._protocol, self._assets = problem, protocol, asset_folder()
        self._envs = import_libero(self._assets)
        self._bddl = str(problem.file("bddl_files", "bddl"))
        limits = STARTS[protocol].step_limits if protocol else STEP_LIMITS
        self._samplers: list[Any] | None = None  # of doors and knobs, as one build makes them
        # LIBERO's own wrapper starts the arm without noise.
        arguments = {"robosuite": "1.4", "initialization_noise": None} | arguments
        name = self._envs.bddl_utils.get_problem_info(self._bddl)["problem_name"]
        super().__init__(
            problem.task,
            Environment(name, "", {}, limits[problem.suite], has_expert=True),
            **arguments,
        )
        self._options |= {"protocol": protocol} if protocol else {}

    def reset(self, seed: int) -> Observation:
        """Go to episode `seed` of the protocol. Without a protocol, draw a new layout."""
        if self._protocol:
            self._start(seed, self._draw_of(STARTS[self._protocol], self._checked(seed)), seed)
        else:
            self._start(seed, _Draw(_seeded(seed), 1), None)
        return self._observation

    def reset_with(self, seed: int | None, options: Mapping[str, Any]) -> Observation:
        """Go to the benchmark's `init_state`. The seed, or else openpi's, places the fixtures."""
        if unknown := options.keys() - {"init_state"}:
            raise unknown_name("option of reset", min(unknown), ["init_state"])
        index = self._checked(options["init_state"])
        starts = STARTS[self._protocol or _USUAL]
        draw = self._draw_of(starts, index) if seed is None else _Draw(_seeded(seed), 1)
        self._start(None if seed is not None or not self._protocol else index, draw, index)
        return self._observation

    def _start(self, seed: int | None, draw: _Draw, index: int | None) -> None:
        self._place(draw)
        self._seed = seed
        if index is not None:  # as `set_init_state` does, which reads the sensors once more
            self._load_recorded(initial_states(self._problem)[index])
            self.env._post_process()
            self._clock.tick()
            self._observe()
        for action in STARTS[self._protocol or _USUAL].waiting:
            self.step(np.array(action))
        self.env.timestep, self._has_succeeded = 0, False

    def _reset(self, seed: int) -> Observation:
        self._place(_Draw(_seeded(seed), 1))
        self._seed = seed
        return self._observation

    def _place(self, draw: _Draw) -> _Draw:
        """Reset as the stock environment would, and give what decides its next reset."""
        env, self._recorded = self.env, None
        if self._samplers is None:
            self._samplers = env.object_property_initializers
        with self._drawing_from(0):
            np.random.set_state(draw.generator)
            for builds in range(draw.builds + 1, draw.builds + _MOST_TRIES):
                # Each of its builds adds these samplers again, to a list that it never clears.
                env.object_property_initializers = self._samplers * builds
                try:
                    self._restart()
                except self._robosuite.utils.RandomizationError:
                    continue
                return _Draw(np.random.get_state(), builds)
        raise DataError(f"{self.task}: LIBERO finds no room for the objects")

    def _draw_of(self, starts: Starts, index: int) -> _Draw:
        """Give what decides the reset before a script's episode `index`."""
        if starts.seeds_each_episode or starts.is_one_reset:
            return _Draw(
                _seeded(starts.seed + index * starts.seeds_each_episode), 1 + starts.resets_before
            )
        draws = _draws_so_far(self._problem, self._assets, starts.seed)
        while len(draws) <= index:
            draws.append(self._place(draws[-1]))
        return draws[index]

    def _checked(self, index: Any) -> int:
        count = len(initial_states(self._problem))
        if not isinstance(index, int | np.integer) or not 0 <= index < count:
            raise UsageError(
                f"{self.task} has the initial states 0 to {count - 1}, and no {shorten(index)}"
            )
        return int(index)

    def _env_class(self) -> type:
        env_class: type = self._envs.TASK_MAPPING[self._environment.name]
        return env_class

    def _own_arguments(self) -> dict[str, Any]:
        return {"bddl_file_name": self._bddl}

    def _asset_folders(self) -> tuple[Path, ...]:
        return (self._assets, *super()._asset_folders())

    def _skills(self, world: Any) -> Any:
        from rollbook.suites.libero.expert import skills_for

        return skills_for(self.env, world)

    def _parts(self) -> Mapping[str, str]:
        movable = (name for name in self.env.obj_of_interest if name in self.env.objects_dict)
        return {
            f"{name}_pos": part
            for name, part in zip(movable, ("object", "second_object"), strict=False)
        }


@functools.lru_cache(4)
def initial_states(problem: Problem) -> Array:
    """Read a task's initial states, (50, N), from a file of torch's, and run no code from it."""
    path = problem.file("init_files", "pruned_init")
    try:
        with zipfile.ZipFile(path) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            states = read_pickle(zipfile.Path(archive, name))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise DataError(f"cannot read the initial states in {path}: {error}") from None
    if not isinstance(states, np.ndarray) or states.ndim != 2:
        raise DataError(f"{path} holds {shorten(states)}; expected an array of initial states")
    return states


@functools.lru_cache(4)
def _draws_so_far(problem: Problem, assets: Path, seed: int) -> list[_Draw]:
    """Give the list of a task's resets after one seeding, which all its simulators add to."""
    return [_Draw(_seeded(seed), 1)]


def _seeded(seed: int) -> Any:
    return np.random.RandomState(seed if seed < 2**32 else divmod(seed, 2**32)).get_state()
