import json
import shutil
from importlib import metadata

import pytest

import rollbook
from rollbook.reports.lineage import lineage_text


def test_a_score_leads_to_its_episodes_even_when_they_are_gone(
    checkpoint, episodes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(checkpoint, "model")
    rollbook.evaluate("model", rollbook.EvaluateConfig(episodes=1, videos=0), out="scores")
    traced = rollbook.lineage("scores/scores.json")
    assert [(each["stage"], each["path"]) for each in traced["artifacts"]] == [
        ("evaluate", "scores"),
        ("train", "model"),
        ("collect", None),
    ]
    collected = traced["artifacts"][-1]
    assert collected["digest"] == rollbook.read_manifest(episodes).digest
    assert collected["params"]["config"]["episodes"] == 3
    assert f"metaworld {metadata.version('metaworld')}" in lineage_text(traced)


def test_an_edited_lineage_is_refused(checkpoint, tmp_path):
    (path,) = shutil.copytree(checkpoint, tmp_path / "model").glob("manifest-*")
    manifest = json.loads(path.read_text())
    next(iter(manifest["lineage"].values()))["params"]["config"]["episodes"] = 300
    path.write_text(json.dumps(manifest))
    with pytest.raises(rollbook.DataError, match="its lineage does not match"):
        rollbook.lineage(tmp_path / "model")


def test_a_path_outside_any_artifact_has_none(tmp_path):
    with pytest.raises(rollbook.UsageError, match="has no lineage"):
        rollbook.lineage(tmp_path)
