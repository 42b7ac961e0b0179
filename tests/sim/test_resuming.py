"""Collecting and rendering compute no episode twice, and their bytes never show it."""

import shutil
from pathlib import Path

import pytest

import rollbook
from rollbook.core.registry import TASKS
from rollbook.data.formats.store import resumable, writer
from rollbook.project.building import build_artifact
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.sim import render
from rollbook.sim.collect import Demonstrator
from tests.folders import array, contents

# Noise this strong makes some attempts fail. Chunks are made small, so that episodes span several.
PARAMS = """
tasks: [handle-press-v3]
episodes_per_job: {per_job}
collect:
  episodes: {episodes}
  keep_failures: {keep}
  instructions: {{pick: per_episode}}
  noise: {{share: 0.34, std: 10}}
render: {{cameras: [corner4], size: 16}}
"""


class Project:
    def __init__(self):
        self.played, self.drawn, self.stop_at = [], [], None

    def note(self, numbers, number):
        if len(self.played) + len(self.drawn) == self.stop_at:
            raise KeyboardInterrupt
        numbers.append(number)

    def build(self, episodes, per_job=100, keep=False):
        self.played.clear(), self.drawn.clear()
        Path("params.yaml").write_text(PARAMS.format(episodes=episodes, per_job=per_job, keep=keep))
        plan = Plan(load_params())
        for job in plan.jobs.values():
            if job.stage.name in ("collect", "render") and not job.artifact.manifest.exists():
                for each in (*plan.parts_needed(job), job):
                    build_artifact(plan, each.artifact.manifest, workers=1)
        return contents(Path("data"))

    def afresh(self, episodes, **options):
        shutil.rmtree("data", ignore_errors=True)
        return self.build(episodes, **options)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project, play, shots = Project(), Demonstrator.__call__, render.shots_of
    monkeypatch.chdir(tmp_path)
    TASKS.get("handle-press-v3")  # or it would be registered with the short limit
    monkeypatch.setattr(writer, "MAX_CHUNK_ROWS", 50)
    monkeypatch.setattr(writer, "MAX_CHUNK_FRAMES", 20)
    monkeypatch.setattr("rollbook.suites.metaworld.tasks.MAX_STEPS", 45)
    monkeypatch.setattr(resumable, "FIRST_SAVE_SECONDS", 0)
    monkeypatch.setattr(resumable, "WORK_FOR_EACH_SAVE", 0)
    monkeypatch.setattr(
        Demonstrator, "__call__", lambda self, n: project.note(project.played, n) or play(self, n)
    )
    monkeypatch.setattr(
        render,
        "shots_of",
        lambda episode, *rest, **options: (
            project.note(project.drawn, episode.metadata["attempt"])
            or shots(episode, *rest, **options)
        ),
    )
    return project


@pytest.mark.slow
@pytest.mark.parametrize("keep", [False, True])
def test_more_episodes_compute_only_the_new_ones_and_fewer_compute_none(project, keep):
    three = project.build(3, keep=keep)
    six = project.build(6, keep=keep)
    assert project.played == [3, 4, 5, 6]  # 5 fails
    assert project.drawn == ([3, 4, 5, 6] if keep else [3, 4, 6])
    assert project.build(3, keep=keep) == three
    assert project.played == project.drawn == []
    assert project.afresh(6, keep=keep) == six


@pytest.mark.parametrize(("stop_at", "played"), [(2, [2, 3]), (6, [])])
def test_a_stopped_job_goes_on_from_its_finished_episodes(project, stop_at, played):
    whole = project.build(4)
    project.stop_at = stop_at
    with pytest.raises(KeyboardInterrupt):
        project.afresh(4)
    project.stop_at = None
    assert project.build(4) == whole
    assert project.played == played
    assert (0 in project.drawn) == bool(played)


@pytest.mark.slow
@pytest.mark.parametrize("keep", [False, True])
def test_parts_give_the_bytes_of_one_job(project, keep):
    whole = project.build(6, keep=keep)
    played, drawn = list(project.played), list(project.drawn)
    assert project.afresh(6, per_job=2, keep=keep) == whole
    assert (project.played, project.drawn) == (played, drawn)
    project.afresh(3, keep=keep)
    assert project.build(6, per_job=2, keep=keep) == whole
    assert (min(project.played), min(project.drawn)) == (3, 3)


def test_an_edited_store_is_not_built_on(project):
    wanted = project.build(2)
    project.afresh(1)
    array(Path("data/datasets/handle-press-v3.zarr"), "data/corner4")[0] = 0
    assert project.build(2) == wanted
    assert (project.played, project.drawn) == ([1], [0, 1])


def test_frames_of_other_episodes_are_not_kept(tmp_path, dataset):
    config = rollbook.RenderConfig(size=(32, 48))
    rollbook.collect("handle-press-v3", tmp_path / "other", rollbook.CollectConfig(episodes=2))
    shutil.copytree(dataset, tmp_path / "over")  # its second episode has noise
    for name in ("over", "fresh"):
        rollbook.render(tmp_path / "other", tmp_path / name, config)
    assert contents(tmp_path / "over") == contents(tmp_path / "fresh")
