"""The example that learns from people's demonstrations, on the real gym-pusht."""

import json
import sys

import pytest

from tests.integration.project import Project

pytestmark = pytest.mark.slow

LIBRARIES = "gym-pusht==0.1.8 pymunk==6.11.1 pygame==2.6.1 shapely==2.2.0"
# Gives the coverage at the end of some demonstrations, and how far the block strays from its
# recorded path when their first actions are played again.
PROBE = """
import json, sys, numpy as np, rollbook
sys.path.insert(0, "workflow/examples")
import pusht

def put(env, state):
    env.reset(seed=0)
    env.agent.position, env.block.angle = state[:2].tolist(), float(state[4])
    env.block.position = state[2:4].tolist()
    env.space.reindex_shapes_for_body(env.block)

env, found = pusht.make().unwrapped, {}
for name, path in json.loads(sys.argv[1]).items():
    ends, strays = [], []
    for episode in list(rollbook.open_dataset(path).episodes())[:20]:
        state = episode.observations["state"]
        put(env, state[-1])
        ends.append(env._get_coverage())
        put(env, state[0])
        played = [env.step(action)[0] for action in episode.action[:40]]
        strays.append(np.abs(played[-1][2:4] - state[40, 2:4]).max())
    found[name] = {"least": min(ends), "most": max(ends), "stray": float(np.median(strays))}
print(json.dumps(found))
"""


def test_both_heads_are_scored_and_the_transforms_keep_to_the_physics(tmp_path, shared):
    Project(tmp_path).run("rollbook init paper")
    project = Project(tmp_path / "paper")
    project.run(f"{sys.executable} -m pip install --quiet --no-deps --target src {LIBRARIES}")
    project.run("cp workflow/examples/pusht.py workflow/plugins/")
    project.run(f"cp -r {shared}/samples/pusht.zarr .")
    small = "steps: 20, evaluate: {episodes: 2, videos: 0}"
    (project.root / "small.yaml").write_text(f"agents: {{flow: {{{small}}}, l1: {{{small}}}}}")
    project.run("rollbook run agents --params workflow/examples/pusht.yaml small.yaml")
    for head in ("flow", "l1"):
        scores = project.root / f"data/evaluations/{head}/seed-0/scores.json"
        assert json.loads(scores.read_text())["episodes"] == 2

    (project.root / "probe.py").write_text(PROBE)
    paths = {name: f"data/datasets/derived/{name}.zarr" for name in ("demos", "mirrored")}
    paths["people"] = "pusht.zarr"
    printed = project.run(f"{sys.executable} probe.py '{json.dumps(paths)}'")
    found = json.loads(printed.splitlines()[-1])
    assert found["people"]["most"] < 0.95
    for name in ("demos", "mirrored"):
        assert found[name]["least"] > 0.999
        assert found[name]["stray"] < 2
