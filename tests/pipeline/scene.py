"""A project with a lab's own scene, whose jobs each run in a process of their own."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rollbook.project.building import build_artifact
from rollbook.project.freshness import Freshness
from rollbook.project.notes import CONDITIONAL
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.status import status

FILES = {
    "scene/puck.xml": """\
<mujoco>
  <compiler meshdir="meshes"/>
  <!-- <include file="gone.xml"/> -->
  <include file="parts/drive.xml"/>
  <asset><mesh name="puck" file='puck.obj'/></asset>
  <worldbody><body>
    <joint name="x" type="slide" axis="1 0 0" damping="5"/>
    <geom type="mesh" mesh="puck"/>
  </body></worldbody>
</mujoco>
""",
    "scene/parts/drive.xml": '<mujoco><actuator><motor joint="x" gear="9"/></actuator></mujoco>',
    "scene/meshes/puck.obj": "v 0 0 0\nv 0.1 0 0\nv 0 0.1 0\nv 0 0 0.1\n"
    "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
    "settings/expert.json": '{"gain": 10}',
    "settings/agent.json": '{"scale": 1.0}',
    "unseen/reach": "0.4",
    "src/tuning.py": """\
import json

with open("settings/expert.json") as file:
    GAIN = json.load(file)["gain"]
""",
    "src/puck_env.py": """\
import subprocess
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np


class Puck(gym.Env):
    observation_space = gym.spaces.Box(-9, 9, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.physics = mujoco.MjModel.from_xml_path("scene/puck.xml")
        self.state = mujoco.MjData(self.physics)
        self.reach = float(subprocess.check_output(["cat", "unseen/reach"]))
        extra = Path("settings/substeps")
        self.substeps = int(extra.read_text()) if extra.exists() else 20

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.physics, self.state)
        self.goal = self.np_random.uniform(0.2, self.reach)
        return np.float32([0, self.goal]), {}

    def step(self, action):
        self.state.ctrl = action
        mujoco.mj_step(self.physics, self.state, self.substeps)
        miss = abs(self.goal - self.state.qpos[0])
        seen = np.float32([self.state.qpos[0], self.goal])
        return seen, -miss, False, False, {"is_success": miss < 0.05}
""",
    # It is loaded first, and so is the one whose import makes `tuning` read its file.
    "workflow/plugins/agent.py": """\
import json
from pathlib import Path

import numpy as np
import rollbook
import tuning


def train(datasets, out, options, seed):
    actions = np.concatenate([e.action for each in datasets for e in each.episodes()])
    scale = json.loads(Path("settings/agent.json").read_text())["scale"]
    np.save(out / "push.npy", scale * actions.mean())


class Steady:
    def __init__(self, out):
        self.push = np.load(out / "push.npy")

    def reset(self, task):
        pass

    def act(self, observations):
        return np.full((len(observations["state"]), 1), self.push)


rollbook.register_agent("steady", train, Steady)
""",
    "workflow/plugins/task.py": """\
import functools

import gymnasium as gym
import rollbook
import tuning

gym.register("Puck-v0", "puck_env:Puck", max_episode_steps=30)
rollbook.register_task(
    "puck",
    functools.partial(gym.make, "Puck-v0"),
    lambda state: tuning.GAIN * (state[1:] - state[:1]),
    files=["unseen"],
)
""",
    "params.yaml": """\
tasks: [puck]
episodes_per_job: 9
collect: {episodes: 3}
render: {cameras: []}
replay: {enabled: false}
export: {formats: [zarr]}
report: {episodes: 0}
agents: {mine: {kind: steady, inputs: state, evaluate: {episodes: 2, videos: 0}}}
""",
}
STORE, MODEL = "data/episodes/puck.zarr", "data/models/mine/seed-0"
SCORES = "data/evaluations/mine/seed-0"

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("gymnasium", "mujoco", "psutil", "wrapt", "matplotlib.backends.backend_svg"),
        *(f"rollbook.{each}" for each in ("project.building", "sim.validate", "sim.collect")),
        *(f"rollbook.{each}" for each in ("agents.scoring", "agents.training", "sim.render")),
        *(f"rollbook.reports.{each}" for each in ("data_page", "agent_page", "overview")),
    ]
)


def write_scene(root=Path()):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def apart(function, *arguments):
    """Call a function in a process that has imported the libraries, and none of the project."""
    with ProcessPoolExecutor(1, _FORKS) as pool:
        return pool.submit(_call, Path.cwd(), function, *arguments).result()


def run(until="report"):
    """Start a job for each artifact that is not current, as Snakemake does."""
    for manifest in apart(_schedule, until):
        apart(_build, manifest)


def stale():
    """Give the first reason of each artifact that is not current."""
    return apart(_stale)


def _call(folder, function, *arguments):
    os.chdir(folder)
    sys.dont_write_bytecode = True  # Python would miss an edit within the second of the last one
    return function(*arguments)


def _schedule(until):
    plan = Plan(load_params())
    freshness, due = Freshness(), []
    CONDITIONAL.clear()
    for job in plan.jobs.values():
        if not freshness.is_current(job):
            due += [each.artifact.manifest for each in (*plan.parts_needed(job), job)]
            CONDITIONAL.add([] if freshness.fault(job) else due[-1:])
        if job.stage.name == until:
            break
    return due


def _build(manifest):
    build_artifact(Plan(load_params()), manifest, workers=1)


def _stale():
    found = status(Plan(load_params()))
    return {each.path: each.reasons[0] for each in found if each.state != "fresh"}
