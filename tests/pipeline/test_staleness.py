"""Nothing stale or broken counts as current, and no work is done twice."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.project.building import report_refused_data
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.status import status
from rollbook.stages.job import Job
from tests.buffers import pusht_buffer
from tests.extending.conftest import LAB, forgetful  # noqa: F401
from tests.folders import array, contents
from tests.pipeline.running import run

PARAMS = """\
tasks: [slide]
episodes_per_job: 2
collect: {episodes: 3, max_attempts: 30, instructions: {file: words.json}}
render: {size: 16}
validate: {accept: []}
replay: {enabled: false}
report: {episodes: 0}
agents: {bc: {steps: 5, width: 8, evaluate: {episodes: 1, videos: 0}}}
"""
WORDS = '[{"env": "slide", "description": ["slide it", "unused"]}]'


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def stale(**options):
    found = status(Plan(load_params()), **options)
    return {each.path: each.reasons[0] for each in found if each.state != "fresh"}


def built():
    return contents(Path("data")) | contents(Path("reports"))


@pytest.fixture
def computed(monkeypatch):
    """Set up a project, and note each stage that is then run, apart from the pages."""
    Path("workflow/plugins").mkdir(parents=True)
    shutil.copy(LAB, "workflow/plugins")
    Path("words.json").write_text(WORDS)
    Path("params.yaml").write_text(PARAMS)
    calls, compute = [], Job._compute

    def noting(job, *arguments):
        if not job.out.is_relative_to("reports"):
            calls.append(job.stage.name + " part" * ("span" in job.params))
        return compute(job, *arguments)

    monkeypatch.setattr(Job, "_compute", noting)
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("params.yaml", "accept: []", "accept: [flags]", {"validate"}),
        ("params.yaml", "max_attempts: 30", "max_attempts: 31", {"collect"}),
        ("words.json", "unused", "still unused", {"collect", "collect part"}),
    ],
)
def test_a_change_that_leaves_the_data_as_it_was_costs_nothing_downstream(
    computed, file, old, new, stages
):
    run()
    computed.clear()
    edit(file, old, new)
    run()
    assert set(computed) == stages
    renewed = built()
    for folder in ("data", "reports"):
        shutil.rmtree(folder)
    run()
    assert built() == renewed


@pytest.mark.parametrize("name", ["data/state/0/0", ".zattrs", ".rollbook", "manifest-*.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 9)])
@pytest.mark.slow
def test_a_file_that_is_lost_or_cut_short_is_noticed_and_built_again(computed, name, damage):
    run(until="render")
    before, store = built(), Path("data/episodes/slide.zarr")
    damage(*store.glob(name))
    assert str(store) in stale()
    run(until="render")
    assert built() == before


def test_damage_of_the_same_size_takes_digests_to_see(computed):
    run()
    chunk = Path("data/datasets/slide.zarr/data/action/0/0")
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert stale() == {}
    found = stale(checks_digests=True)
    assert found["data/datasets/slide.zarr"] == "damaged: data/action/0/0 has changed"
    assert found["data/rlds/slide"].startswith("upstream is not current: data/datasets/slide.zarr")
    assert "data/models/bc/seed-0" not in found  # it learns from states


def test_a_source_is_seen_to_change_behind_a_link():
    pusht_buffer(Path("source"))
    Path("source/data").rename("elsewhere")
    Path("source/data").symlink_to("../elsewhere")
    Path("source/round").symlink_to(".")
    run("sources: {push: source}\nexport: {formats: zarr}", until="export")
    array(Path("elsewhere"), "action")[0] = 7
    assert "data/zarr/push.zarr" in stale()
    run(until="export")
    assert (rollbook.open_dataset("data/zarr/push.zarr").episode(0).action[0] == 7).all()


def test_an_encoders_folder_is_in_the_key():
    def key():
        return Plan(load_params()).jobs[Path("data/models/a/seed-0")].artifact.key

    Path("params.yaml").write_text(
        "tasks: reach-v3\nagents: {a: {inputs: pixels, pixels: {language: encoder}}}"
    )
    Path("encoder").mkdir()
    keys = []
    for weights in ("one", "two", "one"):
        Path("encoder/model.safetensors").write_text(weights)
        keys.append(key())
    assert keys[0] == keys[2] != keys[1]


def test_data_that_fails_gets_its_page_and_the_overview_says_so(computed):
    run()
    edit("params.yaml", "accept: []", "action_limit: 0.1")
    with pytest.raises(rollbook.DataError, match="failed validation"):
        run()
    report_refused_data(Plan(load_params()))
    assert "outside [-0.1, 0.1]" in Path("reports/pages/tasks/slide/index.html").read_text()
    overview = Path("reports/index.html").read_text()
    assert "Failed validation" in overview
    assert "Not built</span> bc" in overview
    assert json.loads(Path("reports/metrics.json").read_text())["agents"] == {}
    assert {"reports/pages/tasks/slide", "reports/summary"} < stale().keys()
    edit("params.yaml", "action_limit: 0.1", "accept: []")
    run()
    assert "Failed validation" not in Path("reports/index.html").read_text()


@pytest.mark.slow
def test_random_edits_always_end_as_a_build_from_nothing(computed, tmp_path, monkeypatch):
    Path("source").mkdir()
    np.save("source/000.action.npy", np.ones((4, 2), np.float32))
    Path("params.yaml").write_text(
        PARAMS + "sources: {other: source}\nexport: {formats: [npy], val_share: 0.1}\n"
        "datasets: {less: {from: slide, transforms: [{scale_reward: {by: 2}}]}}\n"
    )
    rng, plugin = random.Random(0), "workflow/plugins/lab.py"

    def toggle(file, one, other):
        return lambda: edit(
            file, *((one, other) if one in Path(file).read_text() else (other, one))
        )

    def change_source():
        np.save("source/000.state.npy", np.arange(10.0).reshape(5, 2) * rng.randint(1, 3))

    edits = [
        change_source,
        toggle("params.yaml", "episodes: 3", "episodes: 5"),
        toggle("params.yaml", "per_job: 2", "per_job: 9"),
        toggle("params.yaml", "max_attempts: 30", "max_attempts: 40"),
        toggle("params.yaml", "size: 16", "size: 20"),
        toggle("params.yaml", "accept: []", "accept: [flags]"),
        toggle("params.yaml", "val_share: 0.1", "val_share: 0.4"),
        toggle("params.yaml", "by: 2", "by: 3"),
        toggle("params.yaml", "steps: 5", "steps: 6"),
        toggle("words.json", "slide it", "move it"),
        toggle("words.json", "unused", "spare"),
        toggle(plugin, "0.05 * action", "0.06 * action"),
        toggle(plugin, "channel] = 255", "channel] = 200"),
        toggle(plugin, "longest=1000", "longest=999"),
    ]
    change_source()
    run()
    for number, chosen in enumerate([*rng.sample(edits, len(edits)), rng.choice(edits)]):
        chosen()
        if number % 3 == 2:
            run()
            fresh = tmp_path / "fresh"
            ignored = shutil.ignore_patterns("data", "reports", "fresh")
            with monkeypatch.context() as patch:
                patch.chdir(shutil.copytree(tmp_path, fresh, ignore=ignored))
                run()
                wanted = built()
            assert built() == wanted, number
            shutil.rmtree(fresh)
