"""An artifact is current only while all the bytes that it read are unchanged."""

import random
import shutil
from pathlib import Path

import pytest

import rollbook
from rollbook.core.reads.mujoco_files import files_of_model, files_of_spec
from tests.buffers import pusht_buffer
from tests.extending.conftest import forgetful  # noqa: F401
from tests.folders import array, contents
from tests.pipeline.scene import MODEL, SCORES, STORE, apart, edit, run, stale, write_scene


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("scene")
    write_scene(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        run(until="evaluate")
    return root


@pytest.fixture
def project(built, tmp_path, monkeypatch):
    """A copy in another place, whose artifacts up to the scores are current."""
    monkeypatch.chdir(shutil.copytree(built, tmp_path / "project"))


def artifacts():
    return contents(Path("data")) | contents(Path("reports"))


def test_a_manifest_lists_what_was_opened_and_nothing_else(project):
    of_task = {
        *("scene/puck.xml", "scene/parts/drive.xml", "scene/meshes/puck.obj", "unseen"),
        *("settings/expert.json", "settings/substeps", "src/puck_env.py"),
    }
    assert set(rollbook.read_manifest(STORE).reads) == of_task
    assert set(rollbook.read_manifest(MODEL).reads) == {
        "settings/agent.json",
        "settings/expert.json",
    }
    assert set(rollbook.read_manifest(SCORES).reads) == of_task
    edit("src/puck_env.py", "class Puck", "# A comment changes nothing.\nclass Puck")
    assert all(path.startswith("reports") for path in stale())


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("scene/puck.xml", 'damping="5"', 'damping="6"'),
        ("scene/parts/drive.xml", 'gear="9"', 'gear="8"'),
        ("scene/meshes/puck.obj", "v 0.1 0 0", "v 0.2 0 0"),
        ("settings/expert.json", "10", "11"),
        ("src/puck_env.py", "miss < 0.05", "miss < 0.06"),
        ("unseen/reach", "0.4", "0.5"),
    ],
)
def test_an_edit_of_a_file_that_a_task_reads_makes_all_after_it_stale(project, file, old, new):
    edit(file, old, new)
    found = stale()
    assert found[STORE] == found[SCORES] == f"{file.removesuffix('/reach')} has changed"
    assert {MODEL, "data/zarr/puck.zarr"} < found.keys()


def test_a_file_that_was_looked_for_in_vain_counts_once_it_is_there(project):
    Path("settings/substeps").write_text("25")
    assert stale()[STORE] == "settings/substeps has changed"


def test_an_agents_file_leaves_the_data_current(project):
    edit("settings/agent.json", "1.0", "0.5")
    assert {path for path in stale() if path.startswith("data")} == {MODEL, SCORES}


def test_a_store_with_other_bytes_under_its_key_makes_all_after_it_stale(project):
    edit("workflow/plugins/task.py", '    files=["unseen"],\n', "")
    run(until="train")
    before = rollbook.read_manifest(MODEL)
    edit("unseen/reach", "0.4", "0.6")
    shutil.rmtree(STORE)
    run(until="collect")
    assert stale()["data/validation/episodes/puck"].startswith("it was made from other bytes")
    run(until="train")
    after = rollbook.read_manifest(MODEL)
    assert (after.key, after.digest == before.digest) == (before.key, False)
    paths = [each["path"] for each in rollbook.lineage(SCORES)["artifacts"]]
    assert STORE not in paths  # the scores still come from the episodes before


def test_a_store_that_comes_out_the_same_costs_nothing_after_it(project):
    before, folder = artifacts(), Path(MODEL).stat().st_ino
    shutil.rmtree(STORE)
    run(until="evaluate")
    assert (artifacts(), Path(MODEL).stat().st_ino) == (before, folder)


def collect(out, episodes, workers=1):
    return rollbook.collect("puck", out, rollbook.CollectConfig(episodes=episodes), workers=workers)


def test_on_plain_paths_no_episode_of_an_edited_scene_is_taken_over(project):
    apart(collect, "grown", 2)
    edit("scene/parts/drive.xml", 'gear="9"', 'gear="8"')
    assert apart(collect, "grown", 3) == apart(collect, "fresh", 3)


def evaluate(out, workers=1):
    config = rollbook.EvaluateConfig(episodes=2, videos=0, batch_size=1)
    rollbook.evaluate(MODEL, config, out=out, workers=workers)


def test_evaluations_pair_only_if_they_ran_in_the_same_simulator(project):
    apart(evaluate, "same", 2)  # whose files only the workers open
    assert rollbook.read_manifest("same").reads == rollbook.read_manifest(SCORES).reads
    assert rollbook.compare("same", SCORES)["difference"] == 0
    edit("scene/parts/drive.xml", 'gear="9"', 'gear="1"')
    apart(evaluate, "weaker")
    with pytest.raises(rollbook.DataError, match=r"different simulators of puck \(drive.xml\)"):
        rollbook.compare("weaker", SCORES)


def test_a_scene_that_is_edited_while_it_is_played_fails_the_job(project):
    before = artifacts()
    edit("params.yaml", "episodes: 3", "episodes: 4")
    editing = (
        "        subprocess.run(['sed', '-i', 's/gear=.9./gear=\"8\"/', 'scene/parts/drive.xml'])\n"
    )
    edit("src/puck_env.py", "        self.goal = ", editing + "        self.goal = ")
    with pytest.raises(rollbook.DataError, match=r"drive\.xml changed while the job ran"):
        run()
    assert artifacts() == before


def test_a_model_lists_its_files_wherever_mujoco_looks_for_them(tmp_path):
    import mujoco

    write_scene(tmp_path)
    scene = tmp_path / "scene"
    (scene / "skins").mkdir()
    (scene / "skins/wood & oak.png").touch()
    (scene / "unused.png").touch()
    (scene / "room.xml").write_text(
        """<mujoco><compiler texturedir="skins"/><include file="room.xml"/>
        <asset><model file="puck.xml"/><texture fileup="wood &amp; oak.png"/></asset></mujoco>"""
    )
    assert {str(each.relative_to(scene)) for each in files_of_model(scene / "room.xml")} == {
        *("room.xml", "puck.xml", "parts/drive.xml", "meshes/puck.obj", "skins/wood & oak.png")
    }
    spec = mujoco.MjSpec.from_file(str(scene / "puck.xml"))
    spec.add_texture(file="unused.png")
    assert files_of_spec(spec) == {scene / "meshes/puck.obj", scene / "unused.png"}


@pytest.mark.slow
def test_any_edits_deletions_and_runs_end_as_a_build_from_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scene()
    pusht_buffer(Path("source"))
    with Path("params.yaml").open("a") as file:
        file.write("sources: {push: source}\ndatasets: {less: {from: [puck], exclude: [0]}}\n")
    rng = random.Random(0)

    def toggle(file, one, other):
        return lambda: edit(
            file, *((one, other) if one in Path(file).read_text() else (other, one))
        )

    def toggle_optional_file():
        file = Path("settings/substeps")
        file.unlink() if file.exists() else file.write_text("25")

    def change_source():
        array(Path("source"), "data/action")[0] = rng.randint(100, 102)

    def delete(pattern):
        def delete_one():
            found = sorted(Path().glob(f"[dr]*/[!.]*/**/{pattern}"))
            chosen = rng.choice(found)
            shutil.rmtree(chosen.parent) if pattern == ".rollbook" else chosen.unlink()

        return delete_one

    steps = [
        toggle("params.yaml", "episodes: 3", "episodes: 5"),
        toggle("params.yaml", "per_job: 9", "per_job: 2"),
        toggle("params.yaml", "exclude: [0]", "exclude: [1]"),
        toggle("workflow/plugins/agent.py", "actions.mean()", "actions.max()"),
        toggle("scene/puck.xml", 'damping="5"', 'damping="6"'),
        toggle("scene/puck.xml", "gone.xml", "lost.xml"),  # which leaves the episodes as they are
        toggle("scene/parts/drive.xml", 'gear="9"', 'gear="8"'),
        toggle("scene/meshes/puck.obj", "v 0.1 0 0", "v 0.2 0 0"),
        toggle("settings/expert.json", "10", "11"),
        toggle("settings/agent.json", "1.0", "0.5"),
        toggle("src/puck_env.py", "miss < 0.05", "miss < 0.06"),
        toggle("unseen/reach", "0.4", "0.5"),
        toggle_optional_file,
        change_source,
        delete(".rollbook"),
        delete("manifest-*.json"),
        lambda: run(until="collect"),
        lambda: run(until="train"),
    ]
    run()
    for number, step in enumerate(rng.sample(steps, len(steps))):
        step()
        if number % 6 == 5:
            run()
            assert stale() == {}
            fresh = tmp_path / "fresh"
            ignored = shutil.ignore_patterns("reports", "fresh", ".snakemake")
            shutil.rmtree(shutil.copytree(tmp_path, fresh, ignore=ignored) / "data")
            with monkeypatch.context() as patch:
                patch.chdir(fresh)
                run()
                wanted = artifacts()
            assert artifacts() == wanted, number
            shutil.rmtree(fresh)
