"""Check the arguments of a robosuite environment, which may come from a data file."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from rollbook.core.errors import UsageError, shorten, unknown_name

MOST_ROBOTS, HIGHEST_RATE = 2, 500
# What rollbook settles itself: it draws the pictures, and ends the episodes.
_OWN = {
    "has_renderer": False,
    "has_offscreen_renderer": False,
    "use_camera_obs": False,
    "use_object_obs": True,
    "ignore_done": True,
    "hard_reset": False,
    "renderer": "mujoco",
}
_NOT_OF_THE_SIMULATION = (*_OWN, "env_name", "horizon", "seed")
_ORDER = "order_of_body_parts"


def of_the_simulation(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the arguments that are about pictures, windows and the ends of episodes."""
    return {
        key: _noting_order(value) if key == "controller_configs" else value
        for key, value in arguments.items()
        if key not in _NOT_OF_THE_SIMULATION and not key.startswith(("camera_", "render"))
    }


def for_robosuite(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Give each robot's parts their own order again, which `of_the_simulation` has noted."""
    return {
        key: _restoring_order(value) if key == "controller_configs" else value
        for key, value in arguments.items()
    }


def checked_arguments(robosuite: Any, env_class: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Give the arguments to make an environment with. By default, arms take changes of pose."""
    arguments = for_robosuite(of_the_simulation(given))
    known = {name for base in env_class.__mro__ for name in _argument_names(base)}
    if unknown := arguments.keys() - known:
        fault = unknown_name("argument", min(unknown), of_the_simulation(dict.fromkeys(known)))
        raise UsageError(f"robosuite's {env_class.__name__}: {fault}")
    robots = _listed(arguments["robots"])
    if not 0 < len(robots) <= MOST_ROBOTS:
        raise UsageError(f"a task has 1 to {MOST_ROBOTS} robots, and not {len(robots)}")
    for kind, names, choices in (
        ("robot", robots, robosuite.robots.ROBOT_CLASS_MAPPING),
        ("gripper", _listed(arguments.get("gripper_types")), ["default", *robosuite.ALL_GRIPPERS]),
        (
            "controller",
            _controller_types(arguments.get("controller_configs")),
            _controllers(robosuite),
        ),
    ):
        for name in names:
            if name not in list(choices):
                raise unknown_name(kind, name, filter(None, choices))
    if (rate := arguments.get("control_freq", 20)) not in range(1, HIGHEST_RATE + 1):
        raise UsageError(f"control_freq is {shorten(rate)}; expected 1 to {HIGHEST_RATE}")
    if hasattr(robosuite, "load_controller_config"):  # whose default is joint velocities
        usual = robosuite.load_controller_config(default_controller="OSC_POSE")
        arguments.setdefault("controller_configs", usual)
    return arguments | _OWN


def _noting_order(config: Any) -> Any:
    """An action follows the order of a robot's parts, which JSON with sorted keys would lose."""
    if isinstance(config, list):
        return list(map(_noting_order, config))
    parts = config.get("body_parts") if isinstance(config, dict) else None
    return {_ORDER: list(parts)} | config if isinstance(parts, dict) and len(parts) > 1 else config


def _restoring_order(config: Any) -> Any:
    if isinstance(config, list):
        return list(map(_restoring_order, config))
    if not isinstance(config, dict) or not isinstance(parts := config.get("body_parts"), dict):
        return config
    order = [name for name in map(str, _listed(config.get(_ORDER))) if name in parts]
    rest = {key: value for key, value in config.items() if key != _ORDER}
    return rest | {"body_parts": dict.fromkeys(order) | parts}


def _argument_names(env_class: type) -> list[str]:
    arguments = list(inspect.signature(env_class.__init__).parameters.values())[1:]  # type: ignore[misc]
    return [
        argument.name for argument in arguments if argument.kind is argument.POSITIONAL_OR_KEYWORD
    ]


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _controllers(robosuite: Any) -> list[str]:
    lists = ("ALL_CONTROLLERS", "ALL_PART_CONTROLLERS", "ALL_COMPOSITE_CONTROLLERS")
    return [name for attribute in lists for name in getattr(robosuite, attribute, ())]


def _controller_types(configs: Any) -> Iterator[Any]:
    """Name each robot's controller, and since robosuite 1.5 those of its parts."""
    for config in _listed(configs):
        if not isinstance(config, dict):
            raise UsageError(f"a controller's settings are {shorten(config)}; expected a mapping")
        yield config.get("type")
        if isinstance(parts := config.get("body_parts"), dict):
            yield from _controller_types(list(parts.values()))
