"""The first three stages of a ResNet, with the weights that timm publishes.

timm itself needs torchvision, whose builds fit only some of torch's.
"""

import os
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from rollbook.agents.bc.card import ResNetShape
from rollbook.core.errors import RollbookError, UsageError, shorten
from rollbook.core.places import outside_input

_FILE = "model.safetensors"
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's pictures


class ResNet(nn.Module):
    """Maps a window's stacked frames, less 0.5, to `channels` maps of a quarter of their size."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: ResNetShape, window: int, channels: int) -> None:
        super().__init__()
        for name, values in {"mean": [mean - 0.5 for mean in _MEAN], "spread": _SPREAD}.items():
            self.register_buffer(name, torch.tensor([*values] * window)[:, None, None])
        self.conv1, self.bn1 = nn.Conv2d(3 * window, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.taps, inputs = nn.ModuleList(), 64
        for stage, count in enumerate(shape.blocks):
            blocks = nn.Sequential()
            for number in range(count):
                blocks.append(
                    block := _Block(inputs, 64 << stage, 1 + bool(stage and not number), shape)
                )
                inputs = block.outputs
            self.add_module(f"layer{stage + 1}", blocks)
            self.taps.append(nn.Conv2d(inputs, channels * 4**stage, 1))

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take pretrained weights. Each frame of the window gets an equal share of the first."""
        window = self.conv1.in_channels // 3
        given = weights | {"conv1.weight": weights["conv1.weight"].repeat(1, window, 1, 1) / window}
        own = self.state_dict()
        wanted = [name for name in own if name.startswith(("conv1", "bn1", "layer"))]
        try:
            self.load_state_dict(
                own | {name: given[name] for name in wanted if "batches" not in name}
            )
        except (KeyError, RuntimeError) as error:
            raise UsageError(f"pixels.encoder is not a plain ResNet: {error}"[:300]) from None

    def forward(self, frames: Tensor) -> Tensor:
        """Add up the stages, each spread back over the finest one's grid."""
        hidden = self.bn1(self.conv1((frames - self.mean) / self.spread)).relu()
        hidden, maps = nn.functional.max_pool2d(hidden, 3, 2, 1), list[Tensor]()
        for stage, tap in enumerate(self.taps):
            hidden = self.get_submodule(f"layer{stage + 1}")(hidden)
            maps.append(nn.functional.pixel_shuffle(tap(hidden), 2**stage))
        height, width = maps[0].shape[2:]
        return maps[0] + maps[1][..., :height, :width] + maps[2][..., :height, :width]


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, shape: ResNetShape) -> None:
        super().__init__()
        self.outputs = 4 * width if shape.has_bottlenecks else width
        layers = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if shape.has_bottlenecks:
            layers = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self._count = len(layers)
        for number, (before, after, side, step) in enumerate(layers, start=1):
            self.add_module(
                f"conv{number}", nn.Conv2d(before, after, side, step, side // 2, bias=False)
            )
            self.add_module(f"bn{number}", nn.BatchNorm2d(after))
        self.downsample = nn.Sequential()
        if (inputs, stride) != (self.outputs, 1):
            self.downsample.extend(
                [
                    nn.Conv2d(inputs, self.outputs, 1, stride, bias=False),
                    nn.BatchNorm2d(self.outputs),
                ]
            )

    def forward(self, given: Tensor) -> Tensor:
        hidden = given
        for number in range(1, self._count + 1):
            hidden = self.get_submodule(f"conv{number}")(hidden.relu() if number > 1 else hidden)
            hidden = self.get_submodule(f"bn{number}")(hidden)
        output: Tensor = (hidden + self.downsample(given)).relu()
        return output


def read_pretrained(name: str) -> tuple[ResNetShape, dict[str, Tensor]]:
    """Read a folder's weights, or those of a model on the Hugging Face hub: by default timm's."""
    folder = outside_input(Path(name))
    try:
        weights = load_file(folder / _FILE if os.path.isdir(folder) else _download(name))  # noqa: PTH112 - it takes any name
        blocks = [
            len({k.split(".")[1] for k in weights if k.startswith(f"layer{n}.")}) for n in (1, 2, 3)
        ]
        if not all(blocks) or "conv1.weight" not in weights:
            raise ValueError("it is not a ResNet")
    except (OSError, ValueError, SafetensorError) as error:
        raise UsageError(
            f"pixels.encoder: cannot load {shorten(name)} ({str(error).partition(chr(10))[0]}); "
            f"name keypoints, a ResNet such as resnet18.a1_in1k, or a folder with its {_FILE}"
        ) from None
    shape = {"blocks": blocks, "has_bottlenecks": "layer1.0.conv3.weight" in weights}
    return ResNetShape.model_validate(shape), weights


def _download(name: str) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise RollbookError(
            f"pixels.encoder is {shorten(name)}, and a download needs huggingface_hub: "
            "install rollbook with the extra `language`"
        ) from None
    return hf_hub_download(name if "/" in name else f"timm/{name}", _FILE)
