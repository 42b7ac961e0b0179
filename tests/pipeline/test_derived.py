"""`datasets:` chooses, merges and transforms episodes, and says what it removed."""

import json
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from tests.pipeline.running import run

PARAMS = """
sources: {lab: {path: lab, validate: {accept: [finite]}}}
export: {formats: [hdf5]}
report: {episodes: 1}
datasets:
  other: {from: lab, episodes: 1}
  mine: {from: lab, %s}
"""
MINE = Path("data/datasets/derived/mine.zarr")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Episode n has 6 + 2n steps at 10 fps. The odd ones fail, and the last holds a NaN."""
    monkeypatch.chdir(tmp_path)
    episodes = []
    for number in range(4):
        state = np.arange(6 + 2 * number, dtype=np.float32)[:, None] + [100.0 * number, 0]
        state[1, 1] = np.nan if number == 3 else 1
        frames = np.random.default_rng(number).integers(
            256, size=(len(state), 16, 16, 3), dtype="u1"
        )
        labels = {"success": number % 2 == 0, "seed": number, "instruction": f"go {number}"}
        episodes.append(
            rollbook.Episode(
                {"state": state},
                np.nan_to_num(state) + 2,
                {"top": frames},
                reward=np.ones(len(state)),
                metadata={"operator": "ab"[number // 2]},
                **labels,
            )
        )
    rollbook.write_dataset(episodes, "lab", fps=10)


def derive(entry):
    plan = run(PARAMS % entry, until="derive")
    plan.jobs[MINE].run()
    return list(rollbook.open_dataset(MINE).episodes())


@pytest.mark.parametrize(
    ("entry", "kept"),
    [
        ("where: success and steps < 10", [0]),
        ("where: \"operator == 'b' or seconds < 0.7\"", [0, 2, 3]),
        ("where: not success, episodes: 1", [1]),
        ("episodes: [3, 1]", [1, 3]),
        ("exclude: [0, 2]", [1, 3]),
        ("without_findings: true", [0, 1, 2]),
        ("without_findings: duplicates", [0, 1, 2, 3]),
    ],
)
def test_episodes_are_chosen(entry, kept):
    assert [each.seed for each in derive(entry)] == kept
    removed = json.loads((MINE / "derivation.json").read_text())["removed"]
    assert [each["episode"] for each in removed] == sorted({0, 1, 2, 3} - set(kept))


def test_transforms_apply_in_turn():
    steps = """episodes: 1, transforms: [
        {resample: {fps: 5}}, {resize: {size: [4, 8]}}, {relative_actions: {absolute: [1]}},
        {rename: {state: joints}}, {drop: {fields: operator}}, {relabel: {text: lift}}]"""
    (episode,) = derive(steps)
    assert episode.observations["joints"].tolist() == [[0, 0], [2, 2], [4, 4]]
    assert episode.action.tolist() == [[2, 2], [2, 4], [2, 6]]
    assert (episode.fps, episode.reward.tolist(), episode.instruction) == (5, [2, 2, 2], "lift")
    assert (episode.frames["top"].shape, dict(episode.metadata)) == ((3, 4, 8, 3), {})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("where: sucess", "'success'"),
        ("where: \"open('x')\"", "holds only names"),
        ("where: steps > 99", "leaves none of the 4"),
        ("episodes: 5", "only 4 pass"),
        ("episodes: [4]", "no episode 4"),
        ("transforms: [{drop: {fields: stat}}]", "'state'"),
        ("transforms: [{resample: {fsp: 3}}]", "unknown option 'fsp'"),
    ],
)
def test_a_bad_entry_is_named(entry, message):
    with pytest.raises(rollbook.RollbookError, match=message):
        derive(entry)


def test_another_condition_rebuilds_that_dataset_alone_and_its_page_says_why():
    run(PARAMS % "where: success and steps < 10")
    page = Path("reports/pages/derived/mine/index.html").read_text()
    assert "fails where: success and steps &lt; 10" in page
    Path("params.yaml").write_text(PARAMS % "where: success")
    jobs = Plan(load_params()).jobs.values()
    stale = [job for job in jobs if not job.artifact.is_whole()]
    assert {job.stage.name for job in stale if "mine" not in str(job.out)} == {"report"}
    assert {"derive", "export"} < {job.stage.name for job in stale}
