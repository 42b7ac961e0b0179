"""Convert datasets, and hold a copy against its source."""

import numpy as np

import rollbook

FORMATS = ("zarr", "rlds", "lerobot", "hdf5", "minari")


def convert(source, folder, format, **options):
    """Give the open copy, and the names of what it lacks."""
    out = folder / f"{format}-{len(list(folder.iterdir()))}"
    summary = rollbook.export_dataset(source, out, format, **options).summary
    return rollbook.open_dataset(out), summary["left_out"]


def assert_kept(source, copy, *, lossless=None):
    """Every value of `source` is in `copy`. Only LeRobot may lack the final observation."""
    if lossless is None:
        lossless = copy.format not in ("rlds", "lerobot")
    assert len(copy) == len(source)
    assert (copy.fps, copy.robot_type) == (source.fps or copy.fps, source.robot_type)
    np.testing.assert_equal({k: copy.metadata.get(k) for k in source.metadata}, {**source.metadata})
    assert copy.cameras == source.cameras
    for name, feature in source.features.items():
        assert copy.features[name] == feature, name
    for first, second in zip(source.episodes(), copy.episodes(), strict=True):
        assert len(second) == len(first)
        assert second.has_final == first.has_final or not (second.has_final or lossless)
        if any(first.step_instructions[: second.rows]):  # or it went with the final observation
            assert second.instruction == first.instruction
        for label in ("task", "success", "seed", "truncated"):
            assert getattr(second, label) == getattr(first, label), label
        assert first.split in (None, second.split)
        assert list(second.step_instructions) == list(first.step_instructions[: second.rows])
        for part in ("observations", "per_action", "extras"):
            for name, rows in getattr(first, part).items():
                found = getattr(second, part)[name]
                np.testing.assert_array_equal(found, rows[: second.rows], name, strict=True)
        for name, frames in first.frames.items():
            error = np.abs(second.frames[name].astype(int) - frames[: second.rows])
            assert error.max() == 0 if lossless else error.mean() < 12, name
        for key, value in first.metadata.items():
            np.testing.assert_array_equal(second.metadata[key], value, key, strict=True)
