import json

import pytest

import rollbook
from rollbook.sim.instructions import instructions_of
from rollbook.suites.metaworld.tasks import MT50


def test_every_task_has_five_instructions_of_its_own():
    catalogue = {task: instructions_of(task) for task in MT50}
    assert min(map(len, catalogue.values())) >= 5
    texts = [text.lower() for instructions in catalogue.values() for text in instructions]
    assert len(set(texts)) == len(texts)


@pytest.mark.parametrize("description", ["按下把手 <b>", ["按下把手 <b>", "other"]])
def test_a_users_file_in_the_legacy_form_reaches_the_store(tmp_path, description):
    file = tmp_path / "mine.json"
    file.write_text(json.dumps([{"env": "handle-press-v3", "description": description, "id": 1}]))
    config = rollbook.CollectConfig(episodes=1, instructions={"file": file})
    manifest = rollbook.collect("handle-press-v3", tmp_path / "out", config)
    assert rollbook.Store(tmp_path / "out").attributes["description"] == "按下把手 <b>"
    assert "mine.json" not in manifest.model_dump_json()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"reach-v3": "go"}, "expected a list"),
        ([{"env": "reach-v2", "description": "go"}], "entry 1: .*did you mean 'reach-v3'"),
        ([{"env": "reach-v3"}], '"env" and "description"'),
        ([{"env": "reach-v3", "description": []}], "a text or a list of texts"),
        ([{"env": "reach-v3", "description": [" "]}], "with words in it"),
        ([{"env": "reach-v3", "description": "é" * 257}], "514 bytes"),
        ([{"env": "reach-v3", "description": "a\0b"}], "NUL"),
        ([{"env": "reach-v3", "description": "go"}] * 2, "entry 2: reach-v3 has an entry"),
        ([{"env": "push-v3", "description": "go"}], "no entry for reach-v3"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, entries, message):
    (tmp_path / "mine.json").write_text(json.dumps(entries))
    with pytest.raises(rollbook.UsageError, match=message):
        instructions_of("reach-v3", tmp_path / "mine.json")


def test_instructions_that_look_alike_are_stored_alike(tmp_path):
    file = tmp_path / "words.json"
    file.write_text(r'[{"env": "reach-v3", "description": "the\u00a0cafe\u0301"}]')
    assert instructions_of("reach-v3", file) == ["the caf\xe9"]
