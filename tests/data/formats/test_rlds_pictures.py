"""The ways in which TFDS stores pictures that are not 8-bit RGB."""

import imagecodecs
import numpy as np
import pytest

import rollbook
from rollbook.data.formats.rlds import entries
from rollbook.data.formats.rlds.writer import RldsWriter


@pytest.mark.parametrize("declared", ["image", "image of any size", "text"])
@pytest.mark.parametrize(
    ("name", "channels", "dtype", "kind"),
    [
        ("depth", 1, np.uint16, "depth"),
        ("wrist", 3, np.uint16, "vector"),
        ("wrist", 4, np.uint8, "image"),
        ("segmentation", 1, np.uint8, "segmentation"),
    ],
)
def test_png_files_keep_their_values_and_kind(tmp_path, declared, name, channels, dtype, kind):
    top = np.iinfo(dtype).max
    pictures = np.random.default_rng(0).integers(0, top, (4, 16, 16, channels), dtype)
    pictures[..., 3:] = top
    files = [imagecodecs.png_encode(picture) for picture in pictures]
    shape = (16, 16, channels) if declared == "image" else (-1, -1, channels)
    spec = entries.image(iter(files), shape, "").spec
    spec["image"]["dtype"] = np.dtype(dtype).name
    if declared == "text":
        spec = entries.text(np.array([""], object), "").spec
    features = {
        f"steps/observation/{name}": entries.Entry(files, spec),
        "steps/action": entries.tensor(np.ones((4, 2), np.float32), ""),
    }
    writer = RldsWriter(tmp_path, "data")
    writer.add("train", features)
    writer.finish("")
    dataset = rollbook.open_dataset(tmp_path)
    episode = dataset.episode(0)
    assert dataset.features[name].kind == kind
    found = {**episode.observations, **episode.frames}[name]
    np.testing.assert_array_equal(found, pictures[..., :3], strict=True)
