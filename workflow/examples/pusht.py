"""Push-T. Copy me to workflow/plugins/.

    pip install --no-deps gym-pusht==0.1.8
    pip install 'pymunk<7' pygame shapely opencv-python-headless

A state is the pusher's x and y, then the block's x, y and angle. An action is a place to go to.
"""

from dataclasses import replace

import gymnasium
import numpy as np

import rollbook

SIDE = 512
GOAL = np.array([256, 256, np.pi / 4])
CORNERS = np.array([[-60, 0], [60, 0], [0, 120], [0, 30]])  # of the block, in its own frame


def turned(points, angle):
    """Turn (..., 2) points about the origin."""
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = np.moveaxis(points, -1, 0)
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def features(state):
    """Describe states, (..., 5), so that the block's last few pixels from its goal stand out."""
    pusher, block, angle = state[..., :2], state[..., 2:4], state[..., 4:]
    corners = block[..., None, :] + turned(CORNERS, angle)
    errors = GOAL[:2] + turned(CORNERS, GOAL[2]) - corners
    own = turned(pusher - block, -angle[..., 0])
    parts = [corners - pusher[..., None, :], errors, np.tanh(errors / 20), np.tanh(errors / 4)]
    flat = [each.reshape(*state.shape[:-1], -1) for each in parts]
    return np.concatenate([pusher, own, np.cos(angle), np.sin(angle), *flat], axis=-1).astype(
        np.float32
    )


def make():
    """Make the environment, whose observations have the features too."""
    env = gymnasium.make(
        "gym_pusht:gym_pusht/PushT-v0",
        obs_type="state",
        render_mode="rgb_array",
        observation_width=256,
        observation_height=256,
    )
    shapes = {"state": (5,), "features": features(np.zeros(5)).shape}
    space = gymnasium.spaces.Dict(
        {k: gymnasium.spaces.Box(-np.inf, np.inf, shape) for k, shape in shapes.items()}
    )
    return gymnasium.wrappers.TransformObservation(
        env, lambda state: {"state": state.astype(np.float32), "features": features(state)}, space
    )


def add_features(episode):
    """Give a demonstration the same observations."""
    state = episode.observations["state"]
    return replace(episode, observations={"state": state, "features": features(state)})


def finish(episode):
    """Turn and shift a whole demonstration so that its block ends on the goal.

    The recordings stop about 5 pixels and 3 degrees short, which the task counts as a failure.
    """
    state = episode.observations["state"]
    end, angle = state[-1, 2:4], GOAL[2] - state[-1, 4]
    pusher, block, action = (
        GOAL[:2] + turned(points - end, angle)
        for points in (state[:, :2], state[:, 2:4], episode.action)
    )
    moved = np.hstack([pusher, block, (state[:, 4:] + angle) % (2 * np.pi)]).astype(np.float32)
    return replace(episode, observations={"state": moved}, action=action.astype(np.float32))


def mirror(episode):
    """Reflect a demonstration in the goal's axis, which the block and the arena share."""
    state = episode.observations["state"]
    angle = (np.pi / 2 - state[:, 4:]) % (2 * np.pi)
    mirrored = np.hstack([SIDE - state[:, [1, 0, 3, 2]], angle]).astype(np.float32)
    return replace(episode, observations={"state": mirrored}, action=SIDE - episode.action[:, ::-1])


rollbook.register_task(
    "pusht", make=make, success="is_success", instructions=["push the T onto its outline"]
)
rollbook.register_transform("pusht_features", add_features)
# These two move actions and states together, so both still mean what the task's own do.
rollbook.register_transform("pusht_finish", finish, keeps_meaning=True)
rollbook.register_transform("pusht_mirror", mirror, keeps_meaning=True)
