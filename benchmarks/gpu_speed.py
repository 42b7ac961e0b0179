"""Training from pixels on a GPU, against a plain PyTorch loop with a `DataLoader`.

Both train the same network on the same windows: `gpu_speed.py DATASET...`
"""

import sys
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from record import publish

import rollbook
from rollbook.agents.bc.demonstrations import Demonstrations, read_demonstrations
from rollbook.agents.bc.losses import VisionLoss
from rollbook.agents.bc.pixel_network import PixelNetwork
from rollbook.agents.bc.stepping import Stepper
from rollbook.agents.compute import choose_device, repeatable
from rollbook.data.mix import DataMix

STEPS, WARM_UP, WORKERS = 150, 20, 8
CASES = {
    "small": {"batch_size": 128, "depth": 2, "pixels": {"size": 80}},
    "large": {
        "batch_size": 256,
        "width": 512,
        "pixels": {"crop": 0.95, "channels": 64, "layers": 3},
    },
}


class Plain(torch.utils.data.Dataset):
    """Frames lie decoded in memory, which is the best case. Workers crop them to float32."""

    def __init__(self, data: Demonstrations) -> None:
        self.data, self.config = data, data.card.config
        self.frames = [
            torch.from_numpy(
                np.concatenate(
                    [
                        s.whole.frames(n, camera)
                        for s, some in zip(data.components, data.episodes, strict=True)
                        for n in some
                    ]
                )
            )
            for camera in data.card.cameras
        ]

    def __len__(self) -> int:
        return len(self.frames[0])

    def __getitem__(self, row: int) -> tuple:
        examples, timing, rows = self.data.examples, self.config.timing, torch.tensor([row])
        windows = []
        for frames in self.frames:
            side = int(frames.shape[1] * self.config.pixels.crop)
            top, left = torch.randint(frames.shape[1] - side + 1, (2,))
            crop = frames[examples.window(rows, timing)[0], top : top + side, left : left + side]
            resized = torch.nn.functional.interpolate(
                crop.permute(0, 3, 1, 2) / 255, self.config.pixels.size, mode="bilinear"
            )
            windows.append(resized.permute(0, 2, 3, 1))
        return windows, examples.inputs[row, :4], examples.chunk(rows, timing)[0][0]


def plain_steps(data: Demonstrations) -> Iterator[float]:
    network, size = PixelNetwork(data.card, 8).cuda(), data.card.config.batch_size
    optimiser, text = torch.optim.AdamW(network.parameters()), torch.ones(size, 8, device="cuda")
    options = {"shuffle": True, "drop_last": True, "pin_memory": True, "persistent_workers": True}
    loader = torch.utils.data.DataLoader(Plain(data), size, num_workers=WORKERS, **options)
    for windows, robot, actions in (batch for _ in count() for batch in loader):
        given = network(
            [each.cuda(non_blocking=True) for each in windows], robot.cuda(), text
        ).given
        loss = (given - actions.cuda().flatten(1)).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()


def our_steps(data: Demonstrations) -> Iterator[torch.Tensor]:
    with repeatable(device=(device := choose_device("cuda"))):
        stepper = Stepper(objective := VisionLoss(data, device, WORKERS), device)
        yield from (stepper.step(drawn, 1e-3) for drawn in objective.draws(0))


def steps_a_second(steps: Iterator[object]) -> float:
    times = []
    for many in (WARM_UP, STEPS):
        list(islice(steps, many))
        torch.cuda.synchronize()
        times.append(time.perf_counter())
    steps.close()
    return STEPS / (times[1] - times[0])


if __name__ == "__main__":
    choose_device("cuda")
    figures: dict[str, object] = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    for name, options in CASES.items():
        config = rollbook.BcConfig(inputs="pixels", **options)
        data = read_demonstrations([*map(Path, sys.argv[1:])], DataMix(), config, 0)
        plain, ours = (
            config.batch_size * steps_a_second(each(data)) for each in (plain_steps, our_steps)
        )
        figures[name] = {
            "plain": round(plain),
            "rollbook": round(ours),
            "ratio": round(ours / plain, 2),
        }
    publish("gpu_speed", figures)
