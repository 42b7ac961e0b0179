"""The viewer's entry builds as it is and has just the chosen episodes. Marks avoid the data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from werkzeug.test import EnvironBuilder

import rollbook
from rollbook.api.surroundings import surroundings_of
from rollbook.api.viewing import _site_of, _site_of_matches
from rollbook.data.fields import Fields
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from tests.data.quality.faults import arm_episode


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, count, change=lambda number, episode: episode):
    rng = np.random.default_rng(count)
    episodes = [change(number, arm_episode(rng, steps=16)) for number in range(count)]
    rollbook.write_dataset(episodes, path)
    return episodes


def build_entry(path, chosen, *before):
    """Build the entry, laid over the files `before`. Give it, and its dataset's identities."""
    site_of = _site_of_matches if "*" in str(path) else _site_of
    with site_of(path, rollbook.ValidateConfig(), Fields(), None) as site:
        site.survey.finished()
        request = EnvironBuilder("/entry", method="POST", json={"episodes": chosen}).get_request()
        (file := Path("entry.yaml")).write_text(site(request).json)
    params = load_params([*before, file])
    for job in Plan(params).jobs.values():
        if "page" not in job.stage.name and job.stage.name != "report":
            job.run(force=True)
    built = rollbook.open_dataset(f"data/datasets/derived/{list(params.datasets)[-1]}.zarr")
    identities = [episode.provenance.identity for episode in built.episodes(())]
    assert identities == [site.survey.rows[number]["identity"] for number in chosen]
    return file.read_text()


@pytest.mark.slow
def test_a_dataset_that_fails_validation_gives_an_entry_that_builds(shared):
    assert "flags" in build_entry(shared / "samples/bridge_dataset", [3, 30])


def test_a_selection_accepts_only_what_its_own_episodes_need():
    def change(number, episode):
        episode.action[3, 0] = np.nan if number == 0 else episode.action[3, 0]
        still = {"state": np.zeros_like(episode.observations["state"])}
        return replace(episode, observations=still) if number == 1 else episode

    write("merged", 4, change)  # a name that no source may have
    source, selection = build_entry("merged", [2, 3]).split("datasets:")
    assert ("accept: [finite]" in source, "accept" in selection) == (True, False)
    assert "accept: [finite]" in build_entry("merged", [0]).split("datasets:")[1]
    assert "accept: [idle_steps]" in build_entry("merged", [1])


def test_many_episodes_are_written_as_ranges():
    write("many", 130)
    assert "0-99,101-129" in build_entry("many", [n for n in range(130) if n != 100])


def test_a_patterns_entry_names_each_match_that_has_chosen_episodes():
    for day, count in ((1, 2), (2, 3), (10, 4)):
        write(f"lab/day{day}", count)
    assert "from: [matches/day1, matches/day10]" in build_entry("lab/day*", [1, 5, 8])


def test_in_a_project_it_uses_the_names_there_and_takes_none_of_them():
    write("lab", 3), write("other/lab", 4)
    Path("params.yaml").write_text(
        "export: {formats: []}\nsources: {lab: lab}\n"
        "datasets: {lab_selection: {from: [lab], exclude: [2]}}"
    )
    known = build_entry("lab", [2], Path("params.yaml"))
    assert known.startswith("datasets:\n  lab_selection_2:\n    from: [lab]\n")
    assert "from: [lab_2]" in build_entry("other/lab", [3], Path("params.yaml"))


def test_marks_are_never_kept_in_the_dataset(tmp_path, monkeypatch):
    write(data := tmp_path / "recordings/arm", 1)
    monkeypatch.chdir(data)
    assert surroundings_of(data, Fields()).marks_file(None, [data]) == data.parent / "marks.csv"
    (tmp_path / "params.yaml").write_text("not: [valid")
    around = surroundings_of(data, Fields())
    assert around.marks_file(None, [data]) == tmp_path / "marks.csv"
    with pytest.raises(rollbook.UsageError, match="lies in the dataset"):
        around.marks_file(Path("mine.csv"), [data])
