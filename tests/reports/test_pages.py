import csv
import json
import re

import numpy as np
import pytest

import rollbook
from rollbook.core.tables import write_csv
from tests.buffers import pusht_buffer
from tests.folders import array, contents


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_page_repeats_to_the_byte_and_its_table_holds_the_data(dataset, tmp_path):
    config = rollbook.ReportConfig(episodes=1)
    for name in "ab":
        rollbook.report(dataset, tmp_path / name, config)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert len(list(tmp_path.glob("a/videos/*.mp4"))) == 2
    rows, store = rows_of(tmp_path / "a/episodes.csv"), rollbook.Store(dataset)
    assert [int(row["seed"]) for row in rows] == store.meta["seed"].tolist()
    assert sum(int(row["steps"]) for row in rows) == store.steps


def test_an_episode_with_a_finding_is_shown(dataset_copy, tmp_path):
    array(dataset_copy, "data/action")[-3, 0] *= 0.5
    rollbook.report(dataset_copy, tmp_path / "page", rollbook.ReportConfig(episodes=1))
    page = (tmp_path / "page/index.html").read_text()
    assert [f'id="episode-{n}"' in page for n in range(3)] == [True, False, True]
    assert "2" in [row["episode"] for row in rows_of(tmp_path / "page/findings.csv")]
    assert "shows 2 of 3 episodes" in page


def faulty(path):
    """210 episodes that leave the action's limit, and one NaN in the last of twelve dimensions."""
    actions = np.random.default_rng(0).uniform(-1, 1, (211, 6, 12)).astype(np.float32)
    actions[:210, 1, 0], actions[77, 4, 10], actions[210, 3, 11] = 2, -9, np.nan
    episodes = (
        rollbook.Episode({"state": np.arange(6.0)[:, None] + n}, rows)
        for n, rows in enumerate(actions)
    )
    rollbook.write_dataset(episodes, path)
    return path


def test_a_repeated_fault_buries_no_other(tmp_path):
    limit = rollbook.ValidateConfig(action_limit=1)
    rollbook.report(
        faulty(tmp_path / "data"),
        tmp_path / "page",
        rollbook.ReportConfig(episodes=1),
        validation=limit,
    )
    page = (tmp_path / "page/index.html").read_text()
    assert re.findall(r'id="episode-(\d+)"', page) == ["0", "77", "210"]
    assert re.findall(r'id="check-(\w+)"', page) == ["finite", "action_range"]
    assert "210 errors</span> in 210 episodes. Worst value: <b>-9</b>" in page
    assert re.search(r'"id": "action\[11\]", "name": "", "values": "(\S+ ){3}nan', page)


def test_named_episodes_take_the_place_of_the_first(dataset, tmp_path):
    rollbook.report(dataset, tmp_path, rollbook.ReportConfig(show="2"))
    assert re.findall(r'id="episode-(\d+)"', (tmp_path / "index.html").read_text()) == ["2"]
    with pytest.raises(rollbook.UsageError, match="no episode 3 to show"):
        rollbook.report(dataset, tmp_path, rollbook.ReportConfig(show=[1, 3]))


def test_damaged_frames_are_not_called_absent(dataset_copy, tmp_path):
    for camera in ("corner4", "gripperPOV"):
        (dataset_copy / f"data/{camera}/0/0/0/0").write_bytes(b"no chunk")
    rollbook.report(dataset_copy, tmp_path / "page")
    page = (tmp_path / "page/index.html").read_text()
    assert ('<p class="failed">Its frames cannot be read' in page, "has no cameras" in page) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("case", "readable"), [("lr_scrambled_index", "TTT"), ("lr_interrupted", "TTF")]
)
def test_every_episode_is_counted_and_each_sound_one_is_shown(shared, tmp_path, case, readable):
    assert rollbook.report(shared / "samples/cases" / case, tmp_path).summary["episodes"] == 3
    assert "".join(row["readable"][0] for row in rows_of(tmp_path / "episodes.csv")) == readable
    assert len(list(tmp_path.glob("videos/*.mp4"))) == readable.count("T")


def test_bridges_page_shows_its_leak_its_warnings_and_its_name(shared, tmp_path):
    rollbook.report(shared / "samples/bridge_dataset", tmp_path, rollbook.ReportConfig(episodes=1))
    page = (tmp_path / "index.html").read_text()
    assert max(map(int, re.findall(r'id="episode-(\d+)"', page))) >= 25
    assert re.search(r'href="#check-blank_frames" class="accepted">blank_frames\s+warned: 50', page)
    assert '100 errors</span>, <span class="accepted">52 warnings' in page
    lineage = page.partition('id="lineage"')[2]
    assert "<b>source</b> bridge_dataset" in lineage
    assert ("validate.tolerance" in lineage, "rollbook lineage" in lineage) == (True, False)


def test_data_that_cannot_be_opened_gets_a_page_that_says_why(dataset_copy, tmp_path):
    (dataset_copy / "data/action/.zarray").write_text("{")
    assert rollbook.report(dataset_copy, tmp_path / "page").summary["errors"] == 2
    assert "data/action" in (tmp_path / "page/index.html").read_text()


def test_outside_data_and_replay_folders_get_a_page(tmp_path):
    pusht_buffer(tmp_path / "push.zarr")
    rollbook.export_dataset(tmp_path / "push.zarr", tmp_path / "replay", "yarr")
    assert rollbook.report(tmp_path / "push.zarr", tmp_path / "a").summary["episodes"] == 3
    rollbook.report(tmp_path / "replay", tmp_path / "b")
    assert [row["demo"] for row in rows_of(tmp_path / "b/replay.csv")] == ["0", "1", "2"]
    (manifest,) = tmp_path.glob("b/manifest-*")
    stages = {each["stage"] for each in json.loads(manifest.read_text())["lineage"].values()}
    assert stages == {"replay", "outside"}


def test_text_stays_text_in_a_table(tmp_path):
    texts = ["=1+1", " @sum", 'a,"b"\r=2', "plain"]
    write_csv(tmp_path / "t.csv", [{"text": text, "number": -1} for text in texts])
    rows = rows_of(tmp_path / "t.csv")
    assert [row["text"] for row in rows] == ["'=1+1", "' @sum", 'a,"b"\n=2', "plain"]
    assert rows[0]["number"] == "-1"


@pytest.mark.parametrize(
    ("fps", "said"), [(None, "so 10 steps a second is only assumed"), (25, "")]
)
def test_a_rate_that_an_export_had_to_make_up_is_said_to_be_assumed(tmp_path, fps, said):
    episode = rollbook.Episode({"state": np.arange(6.0)[:, None]}, np.ones((6, 1)))
    rollbook.write_dataset([episode], tmp_path / "data", "lerobot", fps=fps)
    rollbook.report(tmp_path / "data", tmp_path / "page")
    page = (tmp_path / "page/index.html").read_text()
    assert re.findall(r"so \d+ steps a second is only assumed", page) == [said] * bool(said)
