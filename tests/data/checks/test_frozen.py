"""A frozen camera is reported with its true span, whatever a codec has done to the repeats."""

import numpy as np
import pytest
from PIL import Image

import rollbook
from tests.lerobot_folders import write_folder, write_video

STEPS = 40
CODECS = {
    "lossless": {"qp": "0"},
    "x264 as rollbook writes it": {"crf": "18", "g": "2"},
    "x264 with long groups": {"crf": "23"},
    "AV1 as LeRobot writes it": {"codec": "libsvtav1", "crf": "30", "g": "2", "preset": "12"},
}


def film(scene):
    coarse = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    ground = np.asarray(Image.fromarray(coarse).resize((64, 64), Image.Resampling.BILINEAR))
    if scene == "pan":
        return np.stack([np.roll(ground, step, axis=1) for step in range(STEPS)])
    frames = np.repeat(ground[None], STEPS, axis=0)
    for step, frame in enumerate(frames):
        frame[32:40, 2 * step % 56 :][:, :8] = 255
    return frames


def freezes(folder, frames, codec):
    def moving(_, steps):
        return {"observation.state": [[step, np.sin(step / 9)] for step in steps]}

    write_folder(folder, "v2.1", steps={0: range(STEPS)}, recorded=STEPS, columns=moving)
    write_video(next(folder.rglob("*.mp4")), frames, fps=10, stored="yuv420p", **CODECS[codec])
    return [(found.check, found.step, found.value) for found in rollbook.validate(folder).findings]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("scene", ["pan", "box"])
@pytest.mark.parametrize("starts", [[], [10], [15], [5, 25]], ids=str)
def test_nine_repeats_are_reported_as_nine(tmp_path, scene, codec, starts):
    frames = film(scene)
    for start in starts:
        frames[start + 1 : start + 10] = frames[start]
    assert freezes(tmp_path, frames, codec) == [("frozen_frames", n + 1, 9) for n in starts]


@pytest.mark.parametrize("codec", CODECS)
def test_neither_a_slow_camera_nor_a_robot_out_of_view_is_frozen(tmp_path, codec):
    assert freezes(tmp_path / "slow", film("box")[np.arange(STEPS) // 3 * 3], codec) == []
    frames = np.repeat(film("pan")[:1], STEPS, axis=0)
    for step, frame in enumerate(frames):
        frame[20:44, : max(3 * abs(step - 20) - 20, 0)] = 255
    assert freezes(tmp_path / "gone", frames, codec) == []
