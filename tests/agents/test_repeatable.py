"""What an agent learns depends neither on a GPU's free memory nor on torch's global settings."""

import subprocess
import sys

import torch

import rollbook
from rollbook.agents.bc import feeding

SETTINGS = """
import torch
from rollbook.agents.compute import repeatable

b = torch.backends
owners = [b, b.cudnn, b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul, b.mkldnn.conv]
precisions = lambda: [each.fp32_precision for each in owners]
for setting in (
    "",
    "b.cudnn.conv.fp32_precision = 'ieee'",
    "b.fp32_precision = 'tf32'",
    "b.fp32_precision = 'none'; assert b.cuda.matmul.fp32_precision == 'none'",
    "b.cudnn.allow_tf32 = b.cudnn.benchmark = True",
    "torch.set_float32_matmul_precision('medium')",
):
    exec(setting)
    before = precisions(), b.cudnn.benchmark
    with repeatable(device=torch.device("cuda")):
        assert set(precisions()) == {"ieee"}, (setting, precisions())
        assert torch.are_deterministic_algorithms_enabled() and not b.cudnn.benchmark
        torch.nn.Conv2d(1, 1, 1)(torch.ones(1, 1, 2, 2) @ torch.ones(2, 2)).sum().backward()
    assert (precisions(), b.cudnn.benchmark) == before, setting
    assert not torch.are_deterministic_algorithms_enabled()
"""


def test_float32_is_computed_in_full_whatever_was_set_and_the_settings_come_back():
    subprocess.run([sys.executable, "-c", SETTINGS], check=True)


def test_frames_that_fit_on_the_device_give_the_same_weights_as_streamed_ones(
    dataset, tmp_path, monkeypatch
):
    """The CPU stands in for a GPU with much or with no free memory."""
    pixels = {"size": 16, "channels": 4}
    config = rollbook.BcConfig(
        inputs="pixels", pixels=pixels, steps=40, batch_size=8, width=16, depth=1, device="cpu"
    )
    real_windows, rows, held, files = feeding.Frames.windows, {}, {}, {}

    def windows(self, drawn, past):
        rows.setdefault(free, []).append(drawn["rows"].clone())
        held[free] = bool(self._held)
        return real_windows(self, drawn, past)

    monkeypatch.setattr(feeding.Frames, "windows", windows)
    monkeypatch.setattr(feeding, "_free_bytes", lambda device: free)
    for free in (10**12, 0, None):
        files[free] = rollbook.train_bc([dataset], tmp_path / str(free), config).files
    assert held == {10**12: True, 0: False, None: False}
    assert files[10**12] == files[0]
    assert torch.equal(torch.stack(rows[10**12]), torch.stack(rows[None]))
