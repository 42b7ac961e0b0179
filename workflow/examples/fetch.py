"""Fetch pick-and-place, from `pip install gymnasium-robotics`. Copy me to workflow/plugins/."""

import gymnasium
import gymnasium_robotics
import numpy as np

import rollbook

gymnasium.register_envs(gymnasium_robotics)

GAIN = 12  # the action for each metre of error; an action of 1 asks for 5 cm
OPEN, CLOSED = 1.0, -1.0


def make():
    """Make the environment. It cuts an episode off after 50 steps."""
    return gymnasium.make("FetchPickAndPlace-v4")


def expert(observation):
    """Come down on the block with open fingers, close them, and carry it to the goal."""
    state, goal = observation["observation"], observation["desired_goal"]
    hand, block, opening = state[0:3], state[3:6], state[9:11].sum()
    to_block = block - hand
    if np.linalg.norm(to_block) < 0.02:
        is_holding = opening < 0.06
        move, grip = (goal - block if is_holding else to_block), CLOSED
    else:
        # The further to the side it is, the higher it stays, so as not to push the block away.
        clearance = min(2 * np.linalg.norm(to_block[:2]), 0.08)
        move, grip = to_block + np.array([0, 0, clearance]), OPEN
    return np.append(GAIN * move, grip)


rollbook.register_task(
    "fetch-pick-place",
    make=make,
    expert=expert,
    success="is_success",
    instructions=["pick up the block and hold it at the red mark"],
    camera="external_camera_0",
)
