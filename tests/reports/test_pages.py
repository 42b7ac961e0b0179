import csv
import json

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
    assert rows_of(tmp_path / "page/findings.csv")[-1]["episode"] == "2"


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
