"""The two losses. Each step's batch follows from the seed and the step alone."""

import math
from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from rollbook.agents.bc.config import PixelConfig
from rollbook.agents.bc.demonstrations import Demonstrations
from rollbook.agents.bc.language import make_reader
from rollbook.agents.bc.pixel_network import PixelNetwork, offsets
from rollbook.agents.bc.state_network import StateNetwork
from rollbook.core.errors import UsageError
from rollbook.core.seeding import generator
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.loading.order import POOL_RUNS

Losses = dict[str, Tensor]  # `loss`, which is descended, and its parts

_TEXT_DROPOUT = 0.2  # so that no single word carries a task
_TERMINATE_WEIGHT = 0.5


class StateLoss:
    """Regress the action on the state."""

    def __init__(self, data: Demonstrations, device: torch.device) -> None:
        config, self._seed = data.card.config, data.card.seed
        self._batch_size = config.batch_size
        self._ladder = None if data.chances is None else data.chances.cumsum()[:-1]
        self._rows = [each.to(device) for each in (data.inputs, data.task, data.outputs)]
        self.network = StateNetwork(data.card)
        self.network.standardise.fit(data.inputs)
        self.network.to(device)

    def losses(self, first_step: int) -> Iterator[Losses]:
        """Yield the losses of each step from `first_step` on."""
        for step in count(first_step):
            rng = generator("batch", self._seed, step)
            rows = torch.from_numpy(
                rng.integers(len(self._rows[0]), size=self._batch_size)
                if self._ladder is None
                else self._ladder.searchsorted(rng.random(self._batch_size), side="right")
            )
            inputs, task, outputs = (each[rows] for each in self._rows)
            # L1: the experts switch phases abruptly, and a mean of two phases suits neither.
            yield {"loss": (self.network(inputs, task) - outputs).abs().mean()}


class PixelLoss:
    """Regress a chunk of the expert's actions, the end of the task and the objects' places."""

    def __init__(self, data: Demonstrations, device: torch.device, pixels: PixelConfig) -> None:
        from rollbook.data.loading.loader import Loader  # a state policy need not load numba

        card, self._pixels, self._device = data.card, pixels, device
        if card.config.batch_size < 2:
            raise UsageError("batch_size must be at least 2 with `inputs: pixels`")
        self._seed, self._reader = card.seed, make_reader(pixels.language, card.all_instructions)
        self._layout, self._spaces = card.layout, card.spaces[card.tasks[0]]
        # By position where that is known, since the first release's RLDS kept no other trace.
        places = {
            tuple(each.whole.cameras.index(c) for c in each.cameras[: len(card.cameras)])
            for each in data.shares
        }
        self._cameras: tuple[int | str, ...] = (
            places.pop() if len(places) == 1 else tuple(card.cameras)
        )
        self._named = card.config.observations or ()
        self._loader = Loader(
            [each.source for each in data.shares],
            LoaderConfig(
                sequence_length=pixels.window,
                stride=pixels.execute,
                action_chunk=pixels.chunk,
                batch_size=min(card.config.batch_size, len(data.inputs)),
                cameras=self._cameras,
                observations=("state",) if self._layout else self._named,
                action="expert_action" if data.has_expert else "action",
                size=pixels.size,
                random_crop_factor=pixels.crop,
                split="all",
                episodes=tuple(map(tuple, data.episodes)),
                weights=None
                if data.chances is None
                else tuple(each.weight or 0 for each in data.shares),
                seed=card.seed,
                workers=1,
                memory_mb=_loader_mb(data, pixels),
            ),
        )
        probe = self._reader(card.all_instructions[:1])[0]
        torch.manual_seed(card.seed)  # again: loading an encoder draws random numbers
        self.network = PixelNetwork(card, len(probe))
        self.network.text_probe.copy_(probe)
        if card.robot_width:
            self.network.standardise.fit(data.inputs[:, : card.robot_width])
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, first_step: int) -> Iterator[Losses]:
        """Yield the losses of each step from `first_step` on."""
        loader, device = self._loader, self._device
        epoch, place = divmod(first_step, len(loader))
        loader.load_state_dict(loader.state_dict() | {"epoch": epoch, "batch": place})
        for step, batch in enumerate((each for _ in count() for each in loader), first_step):
            text = self._reader(batch["instruction"])
            kept = generator("words", self._seed, step).random(text.shape) >= _TEXT_DROPOUT
            layout = self._layout
            state = batch["observations"]["state"][:, -1] if layout else torch.zeros(len(text), 0)
            if self._named:
                latest = {key: rows[:, -1].numpy() for key, rows in batch["observations"].items()}
                state = torch.from_numpy(self._spaces.inputs(latest, 0))
            state = state.to(device)
            predicted = self.network(
                [batch["images"][camera].to(device) for camera in self._cameras],
                state[:, layout.robot] if layout else state,
                (text * torch.from_numpy(kept) / (1 - _TEXT_DROPOUT)).to(device),
            )
            is_real = batch["action_mask"].to(device)
            wanted = self._spaces.outputs(batch["action"].flatten(2).numpy(), 0)
            errors = (predicted.actions - torch.from_numpy(wanted).to(device)).abs().mean(dim=2)
            is_done = batch["terminate"][:, -1, 1].float().to(device)
            action = (errors * is_real).sum() / is_real.sum().clamp(min=1)
            places = offsets(state, layout) if layout else predicted.offsets  # not known: no loss
            position = (predicted.offsets - places).abs().mean()
            terminate = binary_cross_entropy_with_logits(predicted.terminate, is_done)
            loss = action + self._pixels.position_weight * position + _TERMINATE_WEIGHT * terminate
            yield {"loss": loss, "action": action, "position": position, "terminate": terminate}


def _loader_mb(data: Demonstrations, pixels: PixelConfig) -> int:
    """Allow for the batches, the episodes' numbers, and the frames of the runs being dealt out."""
    shapes = (each.features[camera].shape for each in data.shares for camera in each.cameras)
    batches = 3 * data.card.config.batch_size * pixels.window * 12 * math.prod(pixels.size)
    runs = POOL_RUNS * (LoaderConfig().run_length + pixels.window * pixels.execute)
    frames = len(data.card.cameras) * (batches + runs * max(map(math.prod, shapes)))
    return 100 + (frames + (500 + 4 * data.inputs.shape[1]) * len(data.inputs)) // 10**6
