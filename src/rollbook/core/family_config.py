"""Which family of tasks, without importing a simulator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, model_validator

from rollbook.core.catalogue import TaskName
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.family import Family
from rollbook.core.registry import FAMILIES, resolve
from rollbook.core.settings import Settings

OWN = "gymnasium"  # the registry's name for all families that users register with Gymnasium
MAX_HORIZON = 10_000
_METAWORLD_STEPS = 500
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
    action_scale: float = Field(default=0.1, gt=0)  # the action that gives the full stride of 0.1


class DirectionOptions(Settings):
    """How the cheetah is driven."""

    action_scale: float = Field(default=3.0, gt=0)  # the action that gives full torque


class VelocityOptions(DirectionOptions, _Range):
    """The speeds that are asked for, in metres a second."""

    low: float = 0.0
    high: float = 2.0


class BanditOptions(Settings):
    """The arms, and what they pay."""

    arms: int = Field(default=5, ge=2, le=10_000)
    rewards: Literal["bernoulli", "gaussian"] = "bernoulli"


class Ml1Options(Settings):
    """The one task whose goals vary."""

    task: TaskName = "reach-v3"


class _BuiltIn(NamedTuple):
    options: type[Settings]
    horizon: int
    simulators: tuple[str, ...] = ()


_CHEETAH, _METAWORLD = ("gymnasium", "mujoco"), ("metaworld", "mujoco")
BUILT_IN = {
    "navigation": _BuiltIn(NavigationOptions, 100),
    "bandit": _BuiltIn(BanditOptions, 1),
    "cheetah_direction": _BuiltIn(DirectionOptions, 200, _CHEETAH),
    "cheetah_velocity": _BuiltIn(VelocityOptions, 200, _CHEETAH),
    "ML1": _BuiltIn(Ml1Options, _METAWORLD_STEPS, _METAWORLD),
    "ML10": _BuiltIn(Settings, _METAWORLD_STEPS, _METAWORLD),
    "ML45": _BuiltIn(Settings, _METAWORLD_STEPS, _METAWORLD),
}


class FamilyConfig(Settings):
    """A built-in family, or the id of a gymnasium environment that a user has registered."""

    family: str = Field(default="navigation", max_length=200)
    horizon: int | None = Field(default=None, ge=1, le=MAX_HORIZON)  # None: the family's own
    options: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def simulators(self) -> tuple[str, ...]:
        """The packages whose versions decide its episodes."""
        return BUILT_IN[self.family].simulators if self.family in BUILT_IN else ("gymnasium",)

    def make(self, file: Path | None = None) -> Family:
        """Make it. `file` is a user's Python file that registers families with Gymnasium."""
        name, arguments = OWN, tuple[object, ...]((self, file))
        if self.family in BUILT_IN:
            name = self.family
            arguments = self.horizon, BUILT_IN[name].options.parse(self.options)
        family: Family = resolve(FAMILIES.get(name))(*arguments)
        return family

    def check_is_built_in(self) -> None:
        """Refuse a mistyped name, where no file of the user's could define it."""
        if self.family not in BUILT_IN:
            raise unknown_name("family", self.family, BUILT_IN)

    @model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, values: Any) -> Any:
        """A default that is spelled out then gives the same key as one that is left out."""
        if not isinstance(values, Mapping):
            return values
        name = "navigation" if values.get("family") is None else str(values["family"]).strip()
        if name not in BUILT_IN:
            return values
        options = BUILT_IN[name].options.parse(values.get("options") or {}, "options")
        horizon = BUILT_IN[name].horizon if values.get("horizon") is None else values["horizon"]
        return {**values, "options": options.model_dump(), "horizon": horizon}

    @model_validator(mode="after")
    def _check_horizon(self) -> Self:
        if self.simulators == _METAWORLD and (self.horizon or 0) > _METAWORLD_STEPS:
            raise UsageError(f"Meta-World allows a horizon of at most {_METAWORLD_STEPS}")
        return self
