"""Run the physics under an environment's controllers, one substep at a time.

robosuite runs all of the dynamics up to three times in each substep, and its controllers in numpy.
`CompiledControl` finds the contacts once, and has compiled torques. `StockControl` is for all other
cases.
"""

from typing import Any

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.suites.robosuite import osc
from rollbook.suites.robosuite.arms import Arm, arms_of, is_composite

_AFTER_VELOCITIES = int(mujoco.mjtStage.mjSTAGE_VEL)


class StockControl:
    """robosuite's own controllers, for one episode."""

    def __init__(self, env: Any) -> None:
        self._env, self.arms = env, arms_of(env)
        self._model, self._data = env.sim.model._model, env.sim.data._data
        self.substeps = int(env.control_timestep / env.model_timestep)

    def substep(self, action: Array, number: int) -> None:
        """Advance the physics by the substep `number` of `action`."""
        is_split = getattr(self._env, "lite_physics", False)
        (mujoco.mj_step1 if is_split else mujoco.mj_forward)(self._model, self._data)
        self._env._pre_action(action, number == 0)
        (mujoco.mj_step2 if is_split else mujoco.mj_step)(self._model, self._data)

    def skip(self, action: Array) -> None:
        """Let the controllers take note of an action whose step is not simulated."""
        self._env._pre_action(action, True)
        for arm in self.arms:
            if not is_composite(arm.robot):
                _grip_commands(arm, action, self.substeps - 1)

    def aim_at_present(self) -> None:
        """Make the arms' present places their goals, in place of those at the reset."""
        for arm in self.arms:
            arm.controller.update(force=True)
            arm.controller.reset_goal()
        self.forget_reset()

    def forget_reset(self) -> None:
        """Measure the arms anew from now on, although no step has been taken."""
        for arm in self.arms:
            arm.controller.new_update = True


class CompiledControl(StockControl):
    """Operational space control of fixed arms. robosuite still turns an action into a goal."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._compiled = [_CompiledArm(arm, self._model, self._data) for arm in self.arms]
        # robosuite first solves the contacts for the last substep's torques, and starts its solver
        # from that. Without it, a step would differ from its own by up to 1e-4 in place of 1e-10.
        self._solves_twice = not getattr(env, "lite_physics", False)

    @staticmethod
    def suits(env: Any) -> bool:
        """Tell whether it computes the same as the environment's own controllers."""
        return all(map(_is_plain_osc, arms_of(env)))

    def substep(self, action: Array, number: int) -> None:
        """Advance the physics by the substep `number` of `action`."""
        mujoco.mj_step1(self._model, self._data)
        if self._solves_twice:
            mujoco.mj_forwardSkip(self._model, self._data, _AFTER_VELOCITIES, True)
        for arm in self._compiled:
            arm.measure()
            if number == 0:
                arm.aim(action, self.substeps)
            arm.steer(number)
        mujoco.mj_step2(self._model, self._data)

    def skip(self, action: Array) -> None:
        """Let the controllers take note of an action whose step is not simulated."""
        for arm in self._compiled:
            arm.measure()
            arm.aim(action, self.substeps)

    def forget_reset(self) -> None:
        """Measure the arms anew from now on, although no step has been taken."""
        for arm in self._compiled:
            arm.is_measured = False


class _CompiledArm:
    def __init__(self, arm: Arm, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._arm, self._ctrl, self._ranges = arm, data.ctrl, model.actuator_ctrlrange
        controller, self._is_composite = arm.controller, is_composite(arm.robot)
        robot, count = arm.robot, len(controller.qvel_index)
        if self._is_composite:
            self._hand, site = "ref", model.site(controller.ref_name)
            motors = robot._ref_actuators_indexes_dict[arm.side]
        else:
            self._hand, site = "ee", model.site(controller.eef_name)
            motors = robot._ref_joint_actuator_indexes
        self._fingers = np.array([model.actuator(name).id for name in arm.gripper.actuators], int)
        self._grips = np.empty((0, len(self._fingers)))  # their controls in the first substeps
        joints = np.array([controller.qpos_index, controller.qvel_index, motors], np.int64)
        self._vectors, self._frames = np.zeros((osc.VECTORS, count)), np.zeros((2, 4, 3))
        self._twists = np.zeros((osc.TWISTS, 6))
        self._vectors[osc.REST] = controller.initial_joint
        self._vectors[[osc.LOWEST, osc.HIGHEST]] = self._ranges[motors].T
        # robosuite's first substep goes by what the controller measured during the reset, even if a
        # state has been loaded since. People's recordings began so, and so must their replays.
        self.is_measured = not controller.new_update
        self._vectors[[osc.POSITION, osc.VELOCITY]] = controller.joint_pos, controller.joint_vel
        self._frames[osc.HAND] = np.vstack([self._of_hand("ori_mat"), self._of_hand("pos")])
        self._twists[osc.SPEED] = np.hstack([self._of_hand("pos_vel"), self._of_hand("ori_vel")])
        matrices = (
            np.array(m, float, order="C") for m in (controller.J_full, controller.mass_matrix)
        )
        shared = (self._vectors, self._frames, self._twists, *matrices)
        self._to_measure: Any = (
            *(joints, site.id, int(model.body_rootid[site.bodyid[0]])),
            *(data.site_xpos, data.site_xmat, data.subtree_com, data.cdof),
            *(data.qM, model.dof_Madr, model.dof_parentid, data.qpos, data.qvel, *shared),
        )
        scratch = np.zeros((6, 6)), np.zeros((count, count))
        self._to_steer: Any = (
            *(joints, bool(controller.uncoupling)),
            *(*shared, *scratch, data.qfrc_bias, data.ctrl),
        )

    def measure(self) -> None:
        if not self.is_measured:
            osc.measure(*self._to_measure)
        self.is_measured = False

    def aim(self, action: Array, substeps: int) -> None:
        controller, hand = self._arm.controller, self._frames[osc.HAND].copy()
        setattr(controller, f"{self._hand}_ori_mat", hand[:3])
        setattr(controller, f"{self._hand}_pos", hand[3])
        controller.new_update = False  # or it would run the dynamics to measure them itself
        controller.set_goal(action[self._arm.motion])
        turn, place = controller.goal_ori, controller.goal_pos
        if self._is_composite and controller.input_ref_frame == "base":
            origin = controller.origin_ori
            turn, place = origin @ turn, controller.origin_pos + origin @ place
        self._frames[osc.GOAL, :3], self._frames[osc.GOAL, 3] = turn, place
        self._twists[osc.STIFFNESS], self._twists[osc.DAMPING] = controller.kp, controller.kd
        if len(self._fingers):
            self._grips = self._finger_controls(action, substeps)

    def steer(self, substep: int) -> None:
        osc.steer(*self._to_steer)
        if substep < len(self._grips):
            self._ctrl[self._fingers] = self._grips[substep]

    def _finger_controls(self, action: Array, substeps: int) -> Array:
        arm, (low, high) = self._arm, self._ranges[self._fingers].T
        if not self._is_composite:
            commands = _grip_commands(arm, action, substeps)
            return np.asarray(0.5 * (high + low) + 0.5 * (high - low) * commands)
        controller = arm.robot.part_controllers[f"{arm.side}_gripper"]
        controller.set_goal(arm.gripper.format_action(action[arm.grip]))
        return np.asarray(np.clip(controller.run_controller(), low, high)[None])

    def _of_hand(self, name: str) -> Any:
        return getattr(self._arm.controller, f"{self._hand}_{name}")


def _grip_commands(arm: Arm, action: Array, substeps: int) -> Array:
    """Give a gripper's commands, which robosuite 1.4 moves in each substep, until they settle."""
    commands: list[list[float]] = []
    for _ in range(substeps if arm.gripper.dof else 0):
        command = np.asarray(arm.gripper.format_action(action[arm.grip])).tolist()
        if commands[-1:] == [command]:
            break
        commands.append(command)
    return np.array(commands)


def _is_plain_osc(arm: Arm) -> bool:
    robot, controller, dofs = arm.robot, arm.controller, list(arm.controller.qvel_index)
    if is_composite(robot):
        parts = {type(part).__name__ for part in robot.part_controllers.values()}
        is_plain = type(robot).__name__ == "FixedBaseRobot" and len(robot.arms) == 1
        is_plain &= robot.composite_controller.name == "BASIC"
        is_plain &= parts <= {"OperationalSpaceController", "SimpleGripController"}
        # The hand is steered relative to this site, which on some arms turns with the first joint.
        model, base = robot.sim.model._model, f"{controller.naming_prefix}{arm.side}_center"
        is_plain = is_plain and not model.body_weldid[model.site(base).bodyid[0]]
    else:
        is_plain = type(robot).__name__ == "SingleArm"
    return (
        is_plain
        and type(controller).__name__ == "OperationalSpaceController"
        and controller.interpolator_pos is None
        and len(dofs) >= 6
        and dofs == list(range(dofs[0], dofs[0] + len(dofs)))
    )
