"""Findings, measures and marks choose the episodes of a derived dataset."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rollbook
from rollbook.core.identity import identity_of
from rollbook.data.marks import Mark, read_marks, save_mark
from rollbook.data.transforms.indices import folded
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from tests.data.quality.faults import arm_episode
from tests.folders import REPOSITORY

ONE, TWO = "0123456789abcdef", "fedcba9876543210"


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    rng, path = np.random.default_rng(3), tmp_path_factory.mktemp("quality") / "arm"
    rollbook.write_dataset([arm_episode(rng) for _ in range(36)], path, fps=30)
    return path


def derived(data, out, **keys):
    rollbook.derive([data], out, rollbook.DeriveConfig(**keys))
    return list(rollbook.open_dataset(out).episodes())


def origins(episodes):
    return [episode.provenance.index for episode in episodes]


def test_what_is_spoilt_passes_validation_and_is_dropped_for_its_findings(arm, tmp_path):
    spoilt = derived(arm, tmp_path / "spoilt", transforms=[{"spoil": {"seed": 5}}])
    faults = Counter(episode.metadata["planted_fault"] for episode in spoilt)
    assert (faults.pop(""), len(faults)) == (24, 6)
    report = rollbook.validate(tmp_path / "spoilt")
    assert report.ok
    found = {(each.episode, each.check) for each in report.findings}
    assert {(n, e.metadata["planted_fault"]) for n, e in enumerate(spoilt)} - found == {
        (n, "") for n, episode in enumerate(spoilt) if not episode.metadata["planted_fault"]
    }
    curated = derived(tmp_path / "spoilt", tmp_path / "curated", without_findings=True)
    assert [episode.metadata["planted_fault"] for episode in curated] == [""] * 24


def test_each_measure_can_be_a_condition(arm, tmp_path):
    measures = rollbook.validate(arm).measures
    for name in ("path_length", "smoothness", "idle_share", "lag", "nearest_distance"):
        limit = sorted(row[name] for row in measures)[10]
        wanted = [n for n, row in enumerate(measures) if row[name] > limit]
        assert 0 < len(wanted) < 36
        assert origins(derived(arm, tmp_path / name, where=f"{name} > {limit}")) == wanted


def test_marks_follow_an_episode_into_what_is_derived_from_it(arm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rollbook.UsageError, match="`mark` needs a file of marks"):
        derived(arm, "none", where="mark != 'bad'")
    episodes = list(rollbook.open_dataset(arm).episodes())
    save_mark(tmp_path / "marks.csv", identity_of(episodes[4]), {"mark": "bad"})
    save_mark(tmp_path / "marks.csv", identity_of(episodes[6]), {"mark": "good", "note": "slow"})
    derived(arm, "slower", episodes=["3-6"], transforms=[{"resample": 10}])
    assert origins(derived("slower", "kept", where="mark != 'bad'")) == [3, 5, 6]
    assert origins(derived("slower", "noted", where="'slow' in note")) == [6]
    with pytest.raises(rollbook.UsageError, match=r"there is no file lost\.csv"):
        derived(arm, "none", where="mark != 'bad'", marks="lost.csv")


@pytest.mark.parametrize("note", ["=1+1", "'=1", "'tis", 'a, "b"; c', "two\nlines", "- über 🤖"])
def test_a_note_comes_back_as_it_was_and_is_no_formula(tmp_path, note):
    save_mark(file := tmp_path / "marks.csv", ONE, {"note": note})
    save_mark(file, TWO, {"mark": "good"})
    assert read_marks(file) == {ONE: Mark("", note), TWO: Mark("good", "")}
    assert not any(f",{sign}" in file.read_text() for sign in "=-")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheets_file_is_read_and_its_own_columns_are_kept(tmp_path, encoding):
    text = f"Identity;Mark;who;\r\n{ONE.upper()};Bad ;Jörg\r\n;;\r\n\r\n"
    (file := tmp_path / "marks.csv").write_bytes(text.encode(encoding))
    assert read_marks(file) == {ONE: Mark("bad", "")}
    save_mark(file, ONE, {"mark": ""})
    assert file.read_text().splitlines()[1] == f"{ONE},,Jörg,,,"


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (f"{ONE},awful", "line 2: a mark is good, bad or empty"),
        ("1.23457E+15,bad", "line 2: an identity has 16 hex digits"),
        (f"{ONE},bad\n{ONE},good", "line 3: .* has another line already"),
        (f"{ONE},bad,slow, and late", "line 2: more cells than columns"),
        (f'{ONE},bad,"open\n{TWO},bad', "not valid CSV"),
    ],
)
def test_a_faulty_file_of_marks_is_refused_and_not_overwritten(tmp_path, lines, fault):
    (file := tmp_path / "marks.csv").write_text(text := f"identity,mark,note\n{lines}\n")
    with pytest.raises(rollbook.UsageError, match=fault):
        save_mark(file, TWO, {"mark": "good"})
    assert file.read_text() == text


def test_marks_that_are_saved_at_once_all_stay(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: save_mark(tmp_path / "m.csv", f"{n:016x}", {"mark": "bad"}), range(12)
            )
        )
    assert len(read_marks(tmp_path / "m.csv")) == 12
    assert [each.name for each in tmp_path.iterdir()] == ["m.csv"]


def test_indices_can_be_ranges():
    indices = (0, 1, 2, 5, 7, 8)
    assert folded(indices) == "0-2,5,7-8"
    for given in ("0-2,5,7-8", ["0-2", 5, "7 - 8"]):
        assert rollbook.DeriveConfig(episodes=given).episodes == indices
        assert rollbook.DeriveConfig(exclude={"a": given}).exclude == {"a": indices}
    for given, fault in (("5-2", "a range such as"), ("0-999999999", "more than the limit")):
        with pytest.raises(rollbook.UsageError, match=fault):
            rollbook.DeriveConfig.parse({"episodes": [given]})


def test_on_plain_paths_a_faulty_episode_can_be_dropped_without_accepting_its_fault(tmp_path):
    rng = np.random.default_rng(0)
    episodes = [arm_episode(rng) for _ in range(3)]
    episodes[1].action[5, 0] = np.nan
    rollbook.write_dataset(episodes, data := tmp_path / "data")
    assert origins(derived(data, tmp_path / "clean", without_findings="true")) == [0, 2]
    with pytest.raises(rollbook.DataError, match="action is not finite"):
        derived(data, tmp_path / "unclean", without_findings="spike")


def test_a_mark_makes_stale_just_the_datasets_that_read_marks(arm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text(
        f"sources: {{arm: {arm}}}\n"
        "datasets: {marked: {from: [arm], where: mark != 'bad'}, all: {from: [arm]}}"
    )

    def keys():
        jobs = Plan(load_params()).jobs.values()
        return {job.out.stem: job.artifact.key for job in jobs if job.stage.name == "derive"}

    save_mark(tmp_path / "marks.csv", ONE, {"mark": "good"})
    before = keys()
    save_mark(tmp_path / "marks.csv", ONE, {"mark": "bad"})
    assert [name for name, key in keys().items() if key != before[name]] == ["marked"]


@pytest.mark.slow
def test_the_preset_spoils_a_third_and_curates_what_harms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    preset = (REPOSITORY / "workflow/presets/curation.yaml").read_text()
    (tmp_path / "params.yaml").write_text(re.sub(r"  - (?!pick-place).*\n", "", preset))
    for job in Plan(load_params()).under("datasets"):
        job.run()
    spoilt, curated = (
        Counter(each.metadata["planted_fault"] for each in rollbook.open_dataset(path).episodes())
        for path in (f"data/datasets/derived/{name}.zarr" for name in ("spoilt", "curated"))
    )
    assert (spoilt.total(), spoilt[""], len(spoilt)) == (21, 14, 8)
    assert curated[""] >= 12
    assert not curated.keys() & {"dead_channel", "action_lag", "pause", "jerky_motion"}
