import pickle
import shutil

import numpy as np
import pytest

import rollbook
from rollbook.data.formats.yarr import summary
from rollbook.data.formats.yarr.folder import ReplayFolder
from rollbook.data.formats.yarr.writer import write_replay

COUNTS = ("files", "demos", "non_terminal", "terminal", "final")


def chains(demos, starts):
    for demo in range(demos):
        for start in range(starts):
            for terminal in (0, 1, -1):
                yield {"terminal": terminal, "episode_idx": demo, "initial_frame": 10 * start}


@pytest.fixture
def folder(tmp_path):
    write_replay(tmp_path, chains(demos=2, starts=2))
    return tmp_path


@pytest.fixture
def sample(shared, tmp_path):
    source = shared / "samples/yarr_replay"
    return shutil.copytree(source, tmp_path / "sample", copy_function=shutil.copyfile)


@pytest.fixture
def opened(monkeypatch):
    names, record = [], ReplayFolder.record
    monkeypatch.setattr(ReplayFolder, "record", lambda f, n: names.append(n) or record(f, n))
    return names


@pytest.mark.parametrize("lost", [[], ["*.pkl"], ["*.npy"], ["*.pkl", "*.npy"]])
def test_the_sample_gives_its_answers_with_or_without_its_side_files(sample, lost):
    whole = rollbook.inspect(sample)
    sample.chmod(0o755)
    for pattern in lost:
        next(sample.glob(pattern)).unlink()
    facts = rollbook.inspect(sample)
    assert [facts[key] for key in COUNTS] == [39, 3, 15, 12, 12]
    assert facts["table"] == whole["table"]
    assert facts["table"][1] == {"demo": 0, "initial_frame": 10, "records": [4, 5, 6]}
    assert len(facts["phantom_demos"]) == (0 if "*.pkl" in lost else 2)
    assert rollbook.validate(sample).ok


def test_only_the_garbage_in_a_final_record_is_marked(sample):
    def marked(number):
        keys = rollbook.inspect_record(sample, number)["keys"]
        return {key: field["uninitialised"] for key, field in keys.items()}

    real = {key for key, is_marked in marked(3).items() if not is_marked}
    assert real == {"terminal", "low_dim_state", "front_rgb", "lang_goal"}
    assert not any(marked(2).values())


def test_a_record_shows_each_keys_type_shape_and_range(folder):
    record = {f"key{n}": n for n in range(30)} | {"depth": np.array([[np.nan, -1, 2]] * 9, "f4")}
    (folder / "initial.replay").write_bytes(pickle.dumps(record))
    keys = rollbook.inspect_record(folder, "initial")["keys"]
    assert len(keys) == 31
    expected = {"dtype": "float32", "shape": [9, 3], "min": -1, "max": 2, "not_finite": 9}
    assert expected.items() <= keys["depth"].items()
    with pytest.raises(rollbook.UsageError, match="run from 0 to 11"):
        rollbook.inspect_record(folder, 12)


def test_named_files_and_a_missing_index_are_ordinary(folder):
    shutil.copy(folder / "0.replay", folder / "initial.replay")
    (folder / "init_frame_to_idx.pkl").unlink()
    facts, report = rollbook.inspect(folder), rollbook.validate(folder)
    assert (facts["files"], facts["demos"], facts["named_files"]) == (12, 2, ["initial.replay"])
    assert (report.findings, report.checks["index"]) == ([], "skipped")


def test_a_summary_opens_no_record_and_without_an_index_only_a_few(tmp_path, opened, monkeypatch):
    monkeypatch.setattr(summary, "_MOST_CHAINS_OPENED", 10)
    write_replay(tmp_path, chains(demos=3, starts=100))
    assert rollbook.inspect(tmp_path)["demos"] == 3
    assert opened == []
    (tmp_path / "init_frame_to_idx.pkl").unlink()
    table = rollbook.inspect(tmp_path)["table"]
    assert [(row["demo"], len(row["records"])) for row in table] == [(0, 200), (1, 200), (2, 200)]
    assert len(opened) < 40


def save_terminals(values):
    return lambda folder: np.save(folder / "replay_info.npy", np.array(values))


def write(name, content):
    return lambda folder: (folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "check", "message"),
    [
        (lambda folder: (folder / "4.replay").unlink(), "numbering", "4.replay is missing"),
        (lambda folder: (folder / "4.replay").unlink(), "index", "without a file: 4"),
        (lambda folder: (folder / "11.replay").unlink(), "chains", "cut short"),
        (write("3.replay", b"\x80\x04"), "records", "3.replay"),
        (write("3.replay", pickle.dumps([1])), "records", "not a dict"),
        (save_terminals([0, 1, -1] * 3), "counts", "9 entries for 12 files"),
        (save_terminals([0, 1, -1] * 3 + [1, 1, -1]), "counts", "9.replay has terminal 0"),
        (save_terminals([{}] * 12), "counts", "cannot read"),
        (write("init_frame_to_idx.pkl", pickle.dumps({0: {0: [0, 1]}})), "index", "lacks"),
        (write("init_frame_to_idx.pkl", pickle.dumps([0])), "index", "is not {demo"),
    ],
)
def test_validate_finds_each_fault_and_inspect_still_answers(folder, damage, check, message):
    damage(folder)
    report = rollbook.validate(folder)
    assert report.checks[check] == "failed"
    assert any(message in each.message for each in report.findings if each.check == check)
    assert rollbook.inspect(folder)["files"] >= 11
