"""The training losses. `draws` makes all random numbers on the host, so `losses` never waits."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from rollbook.agents.bc.config import KEYPOINTS
from rollbook.agents.bc.demonstrations import Demonstrations
from rollbook.agents.bc.encoders import PointNet
from rollbook.agents.bc.feeding import Drawn, Frames, at_random
from rollbook.agents.bc.language import make_reader
from rollbook.agents.bc.pixel_network import PixelNetwork
from rollbook.agents.bc.resnet import ResNet, read_pretrained
from rollbook.agents.bc.state_network import StateNetwork, with_changes
from rollbook.agents.compute import has_bfloat16
from rollbook.core.errors import UsageError
from rollbook.core.seeding import generator

Losses = dict[str, Tensor]  # `loss`, which is minimised, and its parts

_TEXT_DROPOUT = 0.2  # so that no single word carries a task
_TERMINATE_WEIGHT = 0.5
_MOST_ROWS_FITTED = 100_000


class StateLoss:
    """The head's loss on states."""

    def __init__(self, data: Demonstrations, device: torch.device) -> None:
        self._data, self.card, examples = data, data.card, data.examples
        self._timing, acting = data.card.config.timing, examples.acting
        self.network = StateNetwork(data.card)
        self.network.standardise.fit(
            with_changes(examples.inputs[examples.window(acting, self._timing)])
        )
        self.network.head.fit(examples.chunk(_thinned(acting), self._timing)[0])
        self.network.to(device)
        self._examples = examples.to(device)

    def draws(self, first_step: int) -> Iterator[Drawn]:
        """Yield the rows and the random numbers of each step from `first_step` on."""
        config, width = self.card.config, len(self.network.standardise.mean)
        for step, drawn in enumerate(at_random(self._data, first_step), first_step):
            if config.input_noise or self.network.head.velocity:
                rng = generator("noise", self.card.seed, step)
                drawn |= self.network.head.draw_noise(rng, config.batch_size)
            if config.input_noise:
                drawn["jitter"] = config.input_noise * rng.standard_normal(
                    (config.batch_size, width), np.float32
                )
            yield drawn

    def losses(self, drawn: dict[str, Tensor]) -> Losses:
        """Compute one step's losses."""
        examples, rows = self._examples, drawn["rows"]
        windows = examples.inputs[examples.window(rows, self._timing)]
        given = self.network(windows, examples.task[rows], drawn.get("jitter"))
        return {"loss": self.network.head.loss(given, *examples.chunk(rows, self._timing), drawn)}


class VisionLoss:
    """The head's loss on pixels or points, with those on the task's end and the objects' places."""

    def __init__(self, data: Demonstrations, device: torch.device, workers: int) -> None:
        card, config, examples = data.card, data.card.config, data.examples
        if config.batch_size < 2 or not config.vision:
            raise UsageError(f"batch_size must be at least 2 with `inputs: {config.inputs}`")
        self._data, self._vision, self._timing = data, config.vision, config.timing
        texts = make_reader(config.vision.language, card.all_instructions)(card.all_instructions)
        pretrained: dict[str, Tensor] = {}
        if config.pixels and config.pixels.encoder != KEYPOINTS:
            shape, pretrained = read_pretrained(config.pixels.encoder)
            card = card.model_copy(update={"resnet": shape})
        torch.manual_seed(card.seed)  # again: loading an encoder draws random numbers
        self.card, self.network = card, PixelNetwork(card, texts.shape[1])
        self.network.text_probe.copy_(texts[0])
        if card.robot_width:
            self.network.standardise.fit(examples.inputs[examples.acting, : card.robot_width])
        self.network.head.fit(examples.chunk(_thinned(examples.acting), self._timing)[0])
        for module in self.network.modules():
            if isinstance(module, ResNet):
                module.start_from(pretrained)
            elif isinstance(module, PointNet):
                module.standardise.fit(
                    examples.clouds[:: len(examples.clouds) // 1000 + 1].flatten(0, 1)
                )
        self.network.to(device)
        self._examples = examples.to(device)
        self._texts = texts.to(device)
        self._frames = Frames(data, config.pixels, device, workers) if config.pixels else None
        self._uses_bfloat16 = config.precision == "auto" and has_bfloat16(device)

    def draws(self, first_step: int) -> Iterator[Drawn]:
        """Yield the rows and the random numbers of each step from `first_step` on."""
        steps = (
            self._frames.draws(first_step) if self._frames else at_random(self._data, first_step)
        )
        spread = self.card.config.input_noise
        for step, drawn in enumerate(steps, first_step):
            rng, count = generator("words", self.card.seed, step), len(drawn["rows"])
            drawn["words"] = rng.random((count, self._texts.shape[1]), np.float32) >= _TEXT_DROPOUT
            if spread:
                drawn["jitter"] = spread * rng.standard_normal(
                    (count, self.card.robot_width), np.float32
                )
            yield drawn | self.network.head.draw_noise(rng, count)

    def losses(self, drawn: dict[str, Tensor]) -> Losses:
        """Compute one step's losses."""
        examples, rows = self._examples, drawn["rows"]
        past, state = examples.window(rows, self._timing), examples.inputs[rows]
        windows = self._frames.windows(drawn, past) if self._frames else [examples.clouds[past]]
        robot = state[:, : self.card.robot_width]
        if "jitter" in drawn:
            robot = robot + drawn["jitter"] * self.network.standardise.scale
        text = self._texts[examples.text[rows]] * drawn["words"] / (1 - _TEXT_DROPOUT)
        with torch.autocast(
            rows.device.type, torch.bfloat16, self._uses_bfloat16, cache_enabled=False
        ):
            predicted = self.network(windows, robot, text)
        action = self.network.head.loss(predicted.given, *examples.chunk(rows, self._timing), drawn)
        places = examples.places[rows]
        position = (
            (predicted.offsets - places.where(places.isfinite(), predicted.offsets)).abs().mean()
        )
        terminate = binary_cross_entropy_with_logits(predicted.terminate, examples.is_done[rows])
        loss = action + self._vision.position_weight * position + _TERMINATE_WEIGHT * terminate
        return {"loss": loss, "action": action, "position": position, "terminate": terminate}


def _thinned(rows: Tensor) -> Tensor:
    return rows[:: len(rows) // _MOST_ROWS_FITTED + 1]
