"""robosuite's experts, the geometry under them, and generating from people's demonstrations."""

import json

import mujoco
import numpy as np
import pytest

import rollbook
from rollbook.core.episode import Start
from rollbook.core.registry import TASKS
from rollbook.core.rotations import rotation_by, rotation_of, rotation_vector
from rollbook.data.checks.config import QUALITY_CHECKS
from rollbook.sim.episodes import play_episode
from rollbook.suites.robosuite.skills.geometry import box_between, clearances, moved, pose_of
from tests.suites.robosuite.demos import LIFT


def test_rotations_agree_with_mujoco_s():
    rng, matrix = np.random.default_rng(0), np.empty(9)
    for quaternion in (*rng.normal(size=(50, 4)), [1.0, 0, 0, 0], [0.0, 0, 1, 0]):
        mujoco.mju_quat2Mat(matrix, quaternion / np.linalg.norm(quaternion))
        expected = matrix.reshape(3, 3)
        np.testing.assert_allclose(rotation_of(np.roll(quaternion, -1)), expected, atol=1e-12)
        np.testing.assert_allclose(rotation_by(rotation_vector(expected)), expected, atol=1e-12)
        assert np.linalg.norm(rotation_vector(expected)) <= np.pi


@pytest.mark.slow
def test_a_clearance_is_a_gap_or_the_depth_of_an_overlap():
    cube = box_between((-0.1,) * 3, (0.1,) * 3)[None]
    diamond = moved(cube, pose_of(rotation_by(np.array([0, 0, np.pi / 4])), np.zeros(3)))
    poses = pose_of(np.eye(3), np.array([[0.3, 0, 0], [0, 0, 0.15], [5, 5, 5]]))
    assert clearances(poses, cube, cube, 1.0) == pytest.approx([0.1, -0.05, 1])
    assert clearances(poses[0], cube, diamond, 1.0) == pytest.approx(0.2 - 0.1 * 2**0.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lift", "can", "stack", "square"])
def test_an_expert_collects_episodes_that_are_proven(name, tmp_path):
    config = rollbook.CollectConfig(episodes=2, max_attempts=2, noise={"share": 0.5, "std": 0.1})
    rollbook.collect(f"robosuite-{name}", tmp_path / "store", config)
    report = rollbook.validate(tmp_path / "store")
    faults = [finding for finding in report.findings if finding.check not in QUALITY_CHECKS]
    assert (report.checks["resimulation"], faults) == ("passed", [])


@pytest.mark.slow
def test_an_expert_acts_on_the_present_state_alone():
    """So it can label a policy's steps, and take over after that has dropped the cube."""
    simulator, other = (TASKS.get("robosuite-stack").make() for _ in range(2))
    simulator.reset(3)
    for step in range(50):
        action = simulator.expert_action()
        if step % 12 == 11:
            other.set_state(simulator.get_state())
            np.testing.assert_array_equal(other.expert_action(), action)
        simulator.step(action)
    dropping = play_episode(
        simulator,
        Start(3),
        lambda step, action: np.array([0, 0.5, 0, 0, 0, 0.3, -1]) if 38 <= step < 48 else action,
        has_expert=True,
    )
    heights = dropping.observations["cubeA_pos"][:, 2]
    assert heights[38] > heights[50] + 0.02
    assert dropping.success


@pytest.mark.slow
def test_an_expert_refuses_a_robot_that_it_does_not_know():
    simulator = TASKS.get("robosuite-lift").make(robots="UR5e")
    assert not simulator.has_expert
    with pytest.raises(rollbook.UsageError, match="needs a Panda"):
        simulator.expert_action()


@pytest.mark.slow
def test_people_s_three_lifts_give_short_episodes_in_new_starts(tmp_path):
    with pytest.raises(rollbook.UsageError, match="a recording that has not been simulated"):
        rollbook.generate(LIFT, tmp_path / "more")
    rollbook.simulate(LIFT, tmp_path / "people")
    config = rollbook.GenerateConfig(episodes=12, max_attempts=15)
    summary = rollbook.generate(tmp_path / "people", tmp_path / "more", config).summary
    assert summary["demonstrations"] == 3
    assert summary["steps"] < 12 * 80  # the people took over 390 steps each
    assert rollbook.validate(tmp_path / "more").checks["resimulation"] == "passed"
    record = json.loads((tmp_path / "more/generation.json").read_text())
    assert {s["relative_to"] for d in record["demonstrations"] for s in d["segments"]} == {"cube"}
