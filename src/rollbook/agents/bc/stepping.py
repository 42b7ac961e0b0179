"""Take gradient steps. On CUDA a step is recorded once as a graph, and the host only feeds it."""

import copy

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from rollbook.agents.bc.feeding import Drawn
from rollbook.agents.bc.losses import StateLoss, VisionLoss

_STEPS_BEFORE_RECORDING = 3  # in which the libraries set themselves up


class Stepper(nn.Module):
    """All that a snapshot holds: the network, and its averaged weights if there are any."""

    def __init__(self, objective: StateLoss | VisionLoss, device: torch.device) -> None:
        super().__init__()
        self._objective, self._device, self.network = objective, device, objective.network
        decay, is_cuda = objective.card.config.decay, device.type == "cuda"
        self.averaged = copy.deepcopy(self.network).requires_grad_(False) if decay else None
        self._update_average = get_ema_multi_avg_fn(decay)
        rate: float | Tensor = torch.zeros((), device=device) if is_cuda else 0.0
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), rate, fused=True, capturable=is_cuda
        )
        self.names: list[str] = []  # the losses' names
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: dict[str, Tensor] = {}
        self._output, self._taken = torch.zeros(0), 0
        self._stream = torch.cuda.Stream() if is_cuda else None

    @property
    def result(self) -> nn.Module:
        """The network to keep."""
        return self.averaged or self.network

    def step(self, drawn: Drawn, rate: float) -> Tensor:
        """Take one gradient step, and give its losses without waiting for the device."""
        group = self.optimiser.param_groups[0]
        given = {k: torch.from_numpy(v) for k, v in drawn.items()}
        if self._stream is None:
            group["lr"] = rate
            return self._gradient_step(given)
        group["lr"].fill_(rate)
        self._inputs = self._inputs or {
            k: torch.empty_like(v, device=self._device) for k, v in given.items()
        }
        for name, tensor in given.items():
            self._inputs[name].copy_(tensor.pin_memory(), non_blocking=True)
        self._taken += 1
        if self._taken <= _STEPS_BEFORE_RECORDING:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._output = self._gradient_step(self._inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return self._output.clone()
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            self.optimiser.zero_grad()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = self._gradient_step(self._inputs)
        self._graph.replay()
        return self._output.clone()

    def _gradient_step(self, drawn: dict[str, Tensor]) -> Tensor:
        losses = self._objective.losses(drawn)
        self.optimiser.zero_grad()
        losses["loss"].backward()
        self.optimiser.step()
        if self.averaged:
            self._update_average(_floats(self.averaged), _floats(self.network), None)
        self.names = list(losses)
        return torch.stack([loss.detach() for loss in losses.values()])


def _floats(network: nn.Module) -> list[Tensor]:
    return [
        tensor
        for tensor in (*network.parameters(), *network.buffers())
        if tensor.is_floating_point()
    ]
