"""Play actions from a given start in LeRobot's Meta-World, and save what its policy would see."""

import sys

import numpy as np
from lerobot.sim.integrations.metaworld import MetaworldEnv

task, given, out = sys.argv[1:]
episode, env = np.load(given), MetaworldEnv(task, obs_type="pixels_agent_pos")
env.reset()
env._env._freeze_rand_vec, env._env._last_rand_vec = True, episode["rand_vec"]
env.reset()
for action in episode["actions"]:
    observation, *_ = env.step(action)
np.savez(out, text=env.task_description, **observation)
env.close()
