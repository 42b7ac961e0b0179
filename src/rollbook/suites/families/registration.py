"""The built-in families of tasks, and their options. Each imports its simulator when it is made."""

from functools import partial
from typing import Any, Literal, Self

from pydantic import model_validator

from rollbook.core.errors import UsageError
from rollbook.core.registry import FAMILIES, resolve
from rollbook.core.settings import Settings, setting
from rollbook.core.task_lookup import TaskName
from rollbook.suites.families.config import FamilyMaker
from rollbook.suites.metaworld.tasks import MAX_STEPS

_FAR = 1e6


class _Range(Settings):
    low: float
    high: float

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not -_FAR <= self.low <= self.high <= _FAR:
            raise UsageError(
                f"expected low <= high within a million, found {self.low}, {self.high}"
            )
        return self


class NavigationOptions(_Range):
    """The square in which goals lie, and how the point is driven."""

    low: float = -0.5
    high: float = 0.5
    action_scale: float = setting(0.1, "The action that gives the full stride of 0.1.", gt=0)


class DirectionOptions(Settings):
    """How the cheetah is driven."""

    action_scale: float = setting(3.0, "The action that gives full torque.", gt=0)


class VelocityOptions(DirectionOptions, _Range):
    """The speeds that are asked for, in metres a second."""

    low: float = 0.0
    high: float = 2.0


class BanditOptions(Settings):
    """The arms, and what they pay."""

    arms: int = setting(5, "The number of arms.", ge=2, le=10_000)
    rewards: Literal["bernoulli", "gaussian"] = setting(
        "bernoulli", "How an arm's rewards are drawn."
    )


class Ml1Options(Settings):
    """The one task whose goals vary."""

    task: TaskName = "reach-v3"


def register() -> None:
    """Register the built-in families."""
    FAMILIES.add("navigation", _maker("navigation:Navigation", NavigationOptions, 100))
    FAMILIES.add("bandit", _maker("bandit:Bandit", BanditOptions, 1))
    for name, options in {"direction": DirectionOptions, "velocity": VelocityOptions}.items():
        maker = _maker("cheetah:Cheetah", options, 200)
        FAMILIES.add(
            f"cheetah_{name}", maker._replace(packages=("gymnasium", "mujoco"), seconds_a_step=3e-4)
        )
    for name in ("ML1", "ML10", "ML45"):
        maker = FamilyMaker(
            partial(_manipulation, name),
            Ml1Options if name == "ML1" else Settings,
            MAX_STEPS,
            ("metaworld", "mujoco"),
            longest_horizon=MAX_STEPS,
        )
        FAMILIES.add(name, maker)


def _maker(family: str, options: type[Settings], horizon: int) -> FamilyMaker:
    return FamilyMaker(f"{__package__}.{family}", options, horizon, seconds_a_step=1e-4)


def _manipulation(name: str, horizon: int, options: Any) -> Any:
    make = resolve(f"{__package__}.manipulation:Manipulation")
    return make(horizon, options.task if name == "ML1" else name)
