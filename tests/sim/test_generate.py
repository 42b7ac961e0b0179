"""Generating on Meta-World. tests/extending/test_generate.py has the guarantees."""

import json

import pytest

import rollbook


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "references"),
    [
        ("reach-v3", ["goal"]),
        ("pick-place-v3", ["object", "goal"]),
        ("hammer-v3", ["object", "second_object", "goal"]),
        ("window-open-v3", ["object", "goal"]),  # whose reset reports the handle elsewhere
    ],
)
def test_segments_are_found_and_succeed_in_new_starts(task, references, tmp_path):
    rollbook.collect(task, tmp_path / "shown", rollbook.CollectConfig(episodes=1))
    config = rollbook.GenerateConfig(episodes=3, max_attempts=4)
    rollbook.generate(tmp_path / "shown", tmp_path / "more", config)
    (shown,) = json.loads((tmp_path / "more/generation.json").read_text())["demonstrations"]
    assert [each["relative_to"] for each in shown["segments"]] == references


@pytest.mark.slow
def test_frames_keep_the_record_and_the_page_films_failures(episodes, tmp_path):
    config = rollbook.GenerateConfig(episodes=3, noise=6)
    assert rollbook.generate(episodes, tmp_path / "more", config).summary["attempts"] > 3
    rollbook.render(tmp_path / "more", tmp_path / "frames", rollbook.RenderConfig(size=32))
    assert rollbook.validate(tmp_path / "frames").checks["resimulation"] == "passed"
    rollbook.report(tmp_path / "frames", tmp_path / "page", rollbook.ReportConfig(episodes=0))
    videos = list((tmp_path / "page/failures").glob("*.mp4"))
    assert videos
    assert all(f"failures/{v.name}" in (tmp_path / "page/index.html").read_text() for v in videos)
