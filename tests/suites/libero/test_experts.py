"""LIBERO's experts. benchmarks/experts.py scores them on every task."""

import json
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.core.episode import Start
from rollbook.core.registry import TASKS
from rollbook.project.building import build_artifact
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.sim.episodes import play_episode
from rollbook.suites.libero.benchmark import Problem
from rollbook.suites.libero.simulator import initial_states
from tests.folders import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("assets")]


# Between them: push, turn, a slope, a roof and a door. Drawers and baskets follow below.
@pytest.mark.parametrize("task", ["goal-5", "goal-7", "goal-9", "10-9"])
def test_each_skill_achieves_its_goal(task):
    simulator = TASKS.get(f"libero-{task}").make()
    assert play_episode(simulator, Start(1), lambda _, action: action, has_expert=True).success


def test_a_drawer_is_opened_for_a_bowl_and_generating_finds_those_segments(tmp_path):
    config = rollbook.CollectConfig(episodes=1, max_attempts=2)
    rollbook.collect("libero-90-8", tmp_path / "shown", config)
    config = rollbook.GenerateConfig(episodes=1, max_attempts=2)
    rollbook.generate(tmp_path / "shown", tmp_path / "more", config)
    (shown,) = json.loads((tmp_path / "more/generation.json").read_text())["demonstrations"]
    drawer = "wooden_cabinet_1_cabinet_top"
    assert [s["relative_to"] for s in shown["segments"]] == [drawer, "akita_black_bowl_1", drawer]


@pytest.mark.usefixtures("in_tmp_path")
def test_its_tasks_collect_like_any_under_the_default_parameters_and_on_new_starts():
    changes = ["tasks=[libero-object-0, libero-object-2]", "collect.episodes=1", "render.size=32"]
    plan = Plan(load_params(REPOSITORY / "params.yaml", changes))
    for job in (*plan.under("datasets"), *plan.under("exports")):
        build_artifact(plan, job.artifact.manifest, workers=1)
    merged = rollbook.open_dataset("data/lerobot/merged")
    assert len(merged) == 2
    assert "basket_1_pos" in merged.features
    assert "butter_1_pos" not in merged.features
    episode = rollbook.open_dataset(Path("data/episodes/libero-object-0.zarr")).episode(0)
    simulator = TASKS.get(episode.task).make()
    simulator.reset(episode.seed)
    objects = slice(10, 1 + simulator.env.sim.model.nq)
    gaps = np.abs(initial_states(Problem("object", 0)) - simulator.recorded_state())[:, objects]
    assert gaps.reshape(50, -1, 7)[:, :, :2].max(axis=(1, 2)).min() > 1e-3  # in x or y
