"""Register and choose a family of tasks, without importing a simulator."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue, model_validator

from rollbook.core.errors import UsageError
from rollbook.core.plugins import Source
from rollbook.core.registry import FAMILIES, Function, check_functions, resolve
from rollbook.core.settings import Settings, setting
from rollbook.suites.families.family import MAX_HORIZON, Family

_GYMNASIUM_FAMILY = f"{__package__}.gymnasium_family:GymnasiumFamily"


class FamilyMaker(NamedTuple):
    """What is known of a family before it is made."""

    make: Function  # takes the horizon and the options
    options: type[Settings] | None  # None: any, which are handed over as they are
    horizon: int | None
    packages: tuple[str, ...] = ()  # whose versions decide its episodes
    seconds_a_step: float = 2e-3  # for the estimate of a job's time
    longest_horizon: int = MAX_HORIZON


def register_family(name: str, make: Callable[..., Any], *, horizon: int | None = None) -> None:
    """Add a family of tasks for meta-learning.

    Args:
        name: What `env.family` calls it.
        make: Gives a Gymnasium environment that also has the methods `sample_tasks(count)` and
            `reset_task(task)`. It is called with `env.options` as its arguments.
        horizon: Steps in an episode, unless `env.horizon` says otherwise. By default, the
            environment's own limit.

    """
    check_functions(make=make)
    FAMILIES.add(name, _gymnasium_maker(name, make, horizon))


class FamilyConfig(Settings):
    """A family of tasks."""

    family: str = setting(
        "navigation",
        "navigation, bandit, cheetah_direction, cheetah_velocity, ML1, ML10, ML45 or a plugin's.",
        max_length=200,
    )
    horizon: int | None = setting(
        None, "Steps in an episode.", shown="the family's", ge=1, le=MAX_HORIZON
    )
    options: dict[str, JsonValue] = setting({}, "The family's own options.", flag=None)

    @property
    def maker(self) -> FamilyMaker:
        """The family's registration, or an error with the nearest name."""
        if FAMILIES.find(self.family) is None:
            _adopt_from_gymnasium(self.family)
        maker: FamilyMaker = FAMILIES.get(self.family)
        return maker

    def make(self) -> Family:
        """Make the family."""
        maker = self.maker
        options = maker.options.parse(self.options) if maker.options else self.options
        family: Family = resolve(maker.make)(self.horizon or maker.horizon, options)
        return family

    @model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, values: Any) -> Any:
        """A default that is spelled out then gives the same key as one that is left out."""
        if not isinstance(values, Mapping):
            return values
        name = "navigation" if values.get("family") is None else str(values["family"]).strip()
        if (maker := FAMILIES.find(name)) is None or maker.options is None:
            return values
        options = maker.options.parse(values.get("options") or {}, "options")
        horizon = maker.horizon if values.get("horizon") is None else values["horizon"]
        if isinstance(horizon, int) and MAX_HORIZON >= horizon > maker.longest_horizon:
            raise UsageError(f"{name} allows a horizon of at most {maker.longest_horizon}")
        return {**values, "options": options.model_dump(), "horizon": horizon}


def _gymnasium_maker(name: str, make: Callable[..., Any], horizon: int | None) -> FamilyMaker:
    return FamilyMaker(partial(_gymnasium_family, name, make), None, horizon, ("gymnasium",))


def _gymnasium_family(*arguments: Any) -> Any:
    return resolve(_GYMNASIUM_FAMILY)(*arguments)


def _adopt_from_gymnasium(name: str) -> None:
    """Take an id of `gymnasium.register` for a family's name.

    `gymnasium.make(name)` is not asked, since it would import any module that the name gives.
    """
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium and (spec := gymnasium.registry.get(name)):
        module = sys.modules.get(resolve(spec.entry_point).__module__)
        file = Path(getattr(module, "__file__", "<notebook>"))
        maker = _gymnasium_maker(name, partial(gymnasium.make, name), spec.max_episode_steps)
        FAMILIES.add(name, maker, Source(file, file))
