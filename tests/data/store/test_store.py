import dataclasses
import json

import numpy as np
import pytest

import rollbook
from rollbook.data.formats.store import growing, writer
from tests.folders import array


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_episodes_come_back_across_chunk_borders(dataset, tmp_path, monkeypatch, layout):
    monkeypatch.setattr(growing, "_CHUNK_BYTES", 10_000)
    source = rollbook.Store(dataset)
    copy = writer.StoreWriter(tmp_path, layout)
    for episode in source.episodes():
        copy.add(episode)
    copy.finish(source.attributes | {"image_layout": f"N{layout.upper()}_uint8"})
    assert array(tmp_path, "data/corner4").nchunks > 10
    for ours, theirs in zip(rollbook.Store(tmp_path).episodes(), source.episodes(), strict=True):
        np.testing.assert_equal(dataclasses.asdict(ours), dataclasses.asdict(theirs))


def test_a_row_is_the_observation_before_its_action(episodes):
    episode = rollbook.Store(episodes).episode(0)
    state, target = episode.observations["state"], episode.observations["hand_target"]
    np.testing.assert_array_equal(state[:-1, :18], state[1:, 18:36])
    np.testing.assert_allclose(target[1] - target[0], episode.action[0, :3] / 100, atol=1e-6)
    np.testing.assert_array_equal(array(episodes, "final/state")[0], state[-1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"compressor": {"id": "pickle"}}, "compressor 'pickle'"),
        ({"filters": [{"id": "pickle"}]}, "of filters rollbook runs .* found 'pickle'"),
        ({"chunks": [10**12]}, "above the limit"),
        ({"dtype": "nonsense"}, "not usable"),
    ],
)
def test_an_array_cannot_run_code_or_claim_all_memory(dataset_copy, changes, message):
    header = dataset_copy / "meta/seed/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | changes))
    with pytest.raises(rollbook.DataError, match=message):
        rollbook.Store(dataset_copy)


def test_a_store_from_a_later_version_is_refused(dataset_copy):
    (dataset_copy / ".zattrs").write_text('{"format_version": 4}')
    with pytest.raises(rollbook.DataError, match="upgrade rollbook"):
        rollbook.Store(dataset_copy)
