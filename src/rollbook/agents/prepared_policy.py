"""Play a policy that learnt from transformed data, in the environment that the data came from."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from rollbook.agents.preparation import Preparation
from rollbook.core.episode import Array, Floats
from rollbook.core.errors import UsageError
from rollbook.core.policy import Policy, act_ahead
from rollbook.core.registry import TASKS
from rollbook.data import pictures
from rollbook.data.transforms.changes import Offset, Resampled
from rollbook.data.transforms.rows import source_step
from rollbook.sim.evaluation.chunks import Chunks


def prepared(policy: Policy, preparations: Mapping[str, Preparation]) -> Policy:
    """Wrap a policy so that it takes the environment's observations and gives its actions.

    Args:
        policy: The policy as it was trained.
        preparations: By task, what was done to its training data.

    """
    if any(preparation.changes_actions for preparation in preparations.values()):
        return _ConvertingPolicy(policy, preparations)
    if any(each.renamed or each.dropped or each.scaled for each in preparations.values()):
        return PreparedPolicy(policy, preparations)
    return policy


def preparation_for(task: str, preparations: Mapping[str, Preparation]) -> Preparation:
    """Give a task's preparation. One that was not in the data takes that of the others."""
    if task in preparations:
        return preparations[task]
    first, *others = preparations.values() or [Preparation()]
    if any((other.offsets, other.rate) != (first.offsets, first.rate) for other in others):
        raise UsageError(
            f"the agent did not learn {task or 'an unnamed task'}, and the actions of its own "
            "tasks were transformed in different ways, so it is unclear how to play it"
        )
    return first


class PreparedPolicy:
    """Shows a policy each observation under the name and at the size that it had in training."""

    def __init__(self, policy: Policy, preparations: Mapping[str, Preparation]) -> None:
        self.policy, self._preparations = policy, preparations
        self._preparation = next(iter(preparations.values()))

    def __getattr__(self, name: str) -> Any:
        if name == "policy" or name.startswith("_"):  # copying asks before `__init__` has run
            raise AttributeError(name)
        return getattr(self.policy, name)

    def reset(self, task: str) -> None:
        """Get ready for new episodes of `task`."""
        self._preparation = preparation_for(task, self._preparations)
        self.policy.reset(task)

    def act(self, observations: Mapping[str, Array]) -> Array:
        """Map the environment's observations to the policy's actions."""
        return self.policy.act(_Shown(observations, self._preparation))

    def act_ahead(self, observations: Mapping[str, Array]) -> Array:
        """Give all the actions that the policy predicts at once."""
        return act_ahead(self.policy, _Shown(observations, self._preparation))


class _ConvertingPolicy(PreparedPolicy):
    """Also undoes `relative_actions` and `resample`.

    It gives one action at each of the environment's steps, and plays the policy's chunks itself,
    because each relative action needs the observation of the step at which it is played.
    """

    def __init__(self, policy: Policy, preparations: Mapping[str, Preparation]) -> None:
        super().__init__(policy, preparations)
        self._execute: int | None = None
        self._begin(self._preparation.rate)

    def limit_chunks(self, execute: int | None) -> None:
        """Play so many actions of each of the policy's chunks, or all of them."""
        self._execute = execute

    def reset(self, task: str) -> None:
        """Get ready for new episodes of `task`."""
        super().reset(task)
        rate = self._preparation.rate
        if rate and self._preparation.is_foreign and TASKS.find(task):
            rate = rate.model_copy(update={"source_fps": _simulator_fps(task)})
        self._begin(rate)

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map the environment's observations to its actions for this step, (B, A)."""
        # The policy acts at the steps that `resample` would have kept: at some twice, at some not.
        actions = []
        while self._start_of(self._asked) == self._step:
            actions.append(self._ask(observations))
            self._asked += 1
        if actions:
            self._held = actions[0]
            if self._rate and (summed := list(self._rate.summed)):
                duration = self._start_of(self._asked) - self._step
                self._held[:, summed] = np.sum(actions, axis=0)[:, summed] / duration
        self._step += 1
        return self._held.copy()

    def act_ahead(self, observations: Mapping[str, Array]) -> Floats:
        """Give this step's actions alone, since the later ones need their own observations."""
        return self.act(observations)

    def _begin(self, rate: Resampled | None) -> None:
        self._rate = rate
        self._chunks: Chunks | None = None
        self._step = self._asked = 0  # the environment's steps so far, and the policy's
        self._held = np.zeros((0, 0), np.float32)

    def _start_of(self, step: int) -> int:
        """Give the environment's step at which a step of the policy starts."""
        return int(source_step(step, self._rate.source_fps, self._rate.fps)) if self._rate else step

    def _ask(self, observations: Mapping[str, Array]) -> Floats:
        if self._chunks is None:
            count = max((len(observations[key]) for key in _cheap_keys(observations)), default=1)
            shape = self._preparation.action_shape
            self._chunks = Chunks(self.policy, count, shape, self._execute)
        shown = _Shown(observations, self._preparation)
        actions = self._chunks.next(shown, f"step {self._step}").copy()
        for offset in self._preparation.offsets:
            actions[:, list(offset.dimensions)] += self._origin(offset, observations)
        return actions

    def _origin(self, offset: Offset, observations: Mapping[str, Array]) -> Array:
        """Give the values that were subtracted from the actions, (B, dimensions)."""
        renamed = self._preparation.renamed
        others = (
            n for new, olds in renamed.items() if offset.observation in olds for n in (*olds, new)
        )
        name = next((n for n in (offset.observation, *others) if n in observations), None)
        rows = np.asarray(observations[name], np.float32) if name else np.empty(0)
        if rows.ndim != 2 or rows.shape[1] <= max(offset.columns, default=0):
            raise UsageError(
                f"the policy's actions are relative to the columns {list(offset.columns)} of "
                f"`{offset.observation}`; found {rows.shape if name else list(observations)}"
            )
        return rows[:, list(offset.columns)]


class _Shown(Mapping[str, Array]):
    """Observations as the policy knows them. A picture is fetched only if it is asked for."""

    def __init__(self, given: Mapping[str, Array], preparation: Preparation) -> None:
        self._given, self._preparation = given, preparation
        renamed = {
            new: old
            for new, olds in preparation.renamed.items()
            if (old := next((name for name in olds if name in given), None))
        }
        # A caller may already use a field's new name, which may be that of a dropped one.
        gone = {*renamed.values(), *preparation.dropped} - preparation.renamed.keys()
        self._sources = {name: name for name in given if name not in gone} | renamed
        for name in filter(functools.partial(hasattr, given), ("running", "to_send")):
            setattr(self, name, getattr(given, name))

    def __getitem__(self, name: str) -> Array:
        source = self._sources.get(name, name)
        rows, preparation = self._given[source], self._preparation
        original = source if source in preparation.scaled else preparation.original_name(name)
        if scaling := preparation.scaled.get(original):
            resize = pictures.resize_frames if scaling.kind == "image" else pictures.resize_maps
            rows = np.asarray(rows)
            is_picture = rows.ndim >= 3 and (
                scaling.kind != "image"
                or (rows.dtype, rows.shape[3:]) == (np.dtype(np.uint8), (3,))
            )
            if not is_picture:
                raise UsageError(
                    f"`{name}` must be a batch of pictures, found {rows.dtype} {rows.shape}"
                )
            if pictures.image_size(rows.shape[1:]) != scaling.sizes[-1]:
                rows = functools.reduce(resize, scaling.sizes, rows)
        picture = preparation.intrinsics.get(original, "")
        if picture in self._given and picture in preparation.scaled:
            size = pictures.image_size(np.shape(self._given[picture])[1:])
            rows = pictures.resize_intrinsics(rows, size, preparation.scaled[picture].sizes[-1])
        return rows

    def __contains__(self, name: object) -> bool:
        return name in self._sources or name in self._given

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


def _cheap_keys(observations: Mapping[str, Array]) -> list[str]:
    """Name one observation that tells the size of the batch. The evaluator lists pictures last."""
    return [key for key in observations if key != "instruction"][:1]


@functools.cache
def _simulator_fps(task: str) -> float:
    if fps := TASKS.get(task).fps:
        return fps
    with closing(TASKS.get(task).make()) as simulator:
        return simulator.fps
