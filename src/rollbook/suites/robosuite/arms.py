"""The arms of an environment, alike for robosuite 1.4 and 1.5."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.feature import ActionMeaning, Feature, Features

_MEANINGS: dict[str, ActionMeaning] = {"JOINT_TORQUE": "torque", "JOINT_VELOCITY": "velocity"}
_AXES = ("x", "y", "z", "rotation_x", "rotation_y", "rotation_z")


class Arm(NamedTuple):
    """One arm. robosuite makes a new controller at each reset, and so this lasts for an episode."""

    robot: Any
    side: str
    controller: Any
    gripper: Any
    motion: slice  # of an action: the controller's numbers
    grip: slice  # and the gripper's


def arms_of(env: Any) -> list[Arm]:
    """List the arms of all robots, in the order of their numbers in an action."""
    arms: list[Arm] = []
    first = 0
    for robot in env.robots:
        arms += _arms_of_robot(robot, first)
        first += robot.action_dim
    return arms


def is_composite(robot: Any) -> bool:
    """Tell whether a robot has a controller for each part, as since robosuite 1.5."""
    return hasattr(robot, "composite_controller")


def action_feature(env: Any) -> Feature:
    """Describe the environment's actions."""
    low, high = (np.array(bound, float) for bound in env.action_spec)
    names = [f"action_{index}" for index in range(len(low))]
    meaning: list[ActionMeaning] = ["other"] * len(low)
    parts = ["other"] * len(low)
    for number, arm in enumerate(arms := arms_of(env)):
        controller, prefix = arm.controller, f"arm{number}_" if len(arms) > 1 else ""
        moved, gripped = range(len(low))[arm.motion], range(len(low))[arm.grip]
        is_absolute = not getattr(controller, "use_delta", True)
        is_absolute |= getattr(controller, "input_type", "") == "absolute"
        if is_absolute:  # robosuite states -1 and 1 all the same, and does not keep to them
            low[arm.motion], high[arm.motion] = -np.inf, np.inf
        if getattr(controller, "impedance_mode", "fixed") == "fixed":
            is_of_joints = controller.name.startswith("JOINT")
            for axis, index in enumerate(moved):
                names[index] = prefix + (f"joint_{axis}" if is_of_joints else _AXES[axis])
                meaning[index] = _MEANINGS.get(
                    controller.name, "place" if is_absolute else "change"
                )
        for index in gripped:
            names[index] = f"{prefix}grip" + (f"_{index - gripped[0]}" if len(gripped) > 1 else "")
            parts[index] = "second_gripper" if number else "gripper"
    return Feature(
        "vector",
        np.float64,
        low.shape,
        names=tuple(names),
        low=tuple(low),
        high=tuple(high),
        meaning=tuple(meaning),
        parts=tuple(parts),
    )


def is_usual_panda(arms: Sequence[Arm], features: Features) -> bool:
    """Tell whether there is one Panda, with its own gripper, that takes changes of pose."""
    return (
        features["action"].meaning == ("change",) * 6 + ("other",)
        and "Panda" in type(arms[0].robot.robot_model).__name__
        and type(arms[0].gripper).__name__ == "PandaGripper"
        and arms[0].controller.name == "OSC_POSE"
        and np.allclose(arms[0].controller.output_max, (0.05,) * 3 + (0.5,) * 3)
    )


def _arms_of_robot(robot: Any, first: int) -> Iterator[Arm]:
    if is_composite(robot):
        spans = {
            part: slice(first + start, first + stop)
            for part, (start, stop) in robot._action_split_indexes.items()
        }
        for side in robot.arms:
            controller, grip = robot.part_controllers[side], spans.get(f"{side}_gripper", slice(0))
            yield Arm(robot, side, controller, robot.gripper[side], spans[side], grip)
        return
    has_two = isinstance(robot.controller, dict)
    for side in ("right", "left") if has_two else ("right",):
        controller = robot.controller[side] if has_two else robot.controller
        gripper = robot.gripper[side] if has_two else robot.gripper
        middle = first + controller.control_dim
        motion, grip = slice(first, middle), slice(middle, first := middle + gripper.dof)
        yield Arm(robot, side, controller, gripper, motion, grip)
