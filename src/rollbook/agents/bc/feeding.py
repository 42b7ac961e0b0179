"""Each step's examples, which follow from the seed and the step alone.

On the CPU, frames stream through the loader, which crops them. A GPU gets them as they are stored
and crops them itself, and holds them all if they fit. In every case the loader gives the order.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

from rollbook.agents.bc.config import PixelConfig
from rollbook.agents.bc.demonstrations import Demonstrations
from rollbook.core.episode import Array
from rollbook.core.seeding import generator
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.loading.order import POOL_RUNS

Drawn = dict[str, Array]  # a step's `rows` of the examples, its random numbers and its frames
_SHARE_OF_THE_DEVICE = 0.6  # that frames may take


def at_random(data: Demonstrations, first_step: int) -> Iterator[Drawn]:
    """Draw rows, each as likely as its dataset's weight says."""
    config, examples = data.card.config, data.examples
    rows = np.arange(len(examples.first)) if config.vision else examples.acting.numpy()
    cumulative = None
    if data.chances is not None:
        sizes = np.diff(
            rows.searchsorted([*(starts[0] for starts in data.starts), len(examples.first)])
        )
        cumulative = np.repeat(data.chances / sizes, sizes).cumsum()[:-1]
    for step in count(first_step):
        rng = generator("batch", data.card.seed, step)
        yield {
            "rows": rows[
                rng.integers(len(rows), size=config.batch_size)
                if cumulative is None
                else cumulative.searchsorted(rng.random(config.batch_size), side="right")
            ]
        }


class Frames:
    """The cameras' frames for a policy from pixels."""

    def __init__(
        self, data: Demonstrations, pixels: PixelConfig, device: torch.device, workers: int
    ) -> None:
        self._data, self._pixels, self._workers = data, pixels, workers
        card = data.card
        # By position where that is known, since the first release's RLDS kept no other trace.
        places = {
            tuple(component.whole.cameras.index(c) for c in component.cameras[: len(card.cameras)])
            for component in data.components
        }
        self._cameras: tuple[int | str, ...] = (
            places.pop() if len(places) == 1 else tuple(card.cameras)
        )
        shapes = {
            tuple(component.features[c].shape for c in component.cameras[: len(card.cameras)])
            for component in data.components
        }
        free = _free_bytes(device)
        self._crops_itself = free is not None and len(shapes) == 1
        self._held: list[Tensor] = []
        size = len(data.examples.first) * sum(map(math.prod, (stored := shapes.pop())))
        if self._crops_itself and size < _SHARE_OF_THE_DEVICE * (free or 0):
            self._hold(stored, device)

    def draws(self, first_step: int) -> Iterator[Drawn]:
        """Yield each step's rows, with the places of their crops or with their frames."""
        for step, drawn in enumerate(self._loaded(first_step), first_step):
            if self._crops_itself:
                shape = (len(self._cameras), len(drawn["rows"]), 2)
                drawn["crops"] = generator("crop", self._data.card.seed, step).random(
                    shape, np.float32
                )
            yield drawn

    def windows(self, drawn: dict[str, Tensor], rows: Tensor) -> list[Tensor]:
        """Give each camera's frames at `rows`, (B, window), as (B, window, H, W, 3) in [0, 1]."""
        found = [table[rows] for table in self._held] or [
            drawn[f"camera {n}"] for n in range(len(self._cameras))
        ]
        if not self._crops_itself:
            return found
        return [
            cropped(frames, place, self._pixels)
            for frames, place in zip(found, drawn["crops"], strict=True)
        ]

    def _hold(self, shapes: tuple[tuple[int, ...], ...], device: torch.device) -> None:
        data = self._data
        self._held = [
            torch.empty(len(data.examples.first), *shape, dtype=torch.uint8, device=device)
            for shape in shapes
        ]

        def read(number: int) -> None:
            whole = data.components[number].whole
            names = data.components[number].cameras[: len(shapes)]
            for index, start in zip(data.episodes[number], data.starts[number], strict=True):
                for table, name in zip(self._held, names, strict=True):
                    frames = torch.from_numpy(
                        np.require(whole.frames(index, name), requirements=["C", "W"])
                    )
                    table[start : start + len(frames)] = frames

        with ThreadPoolExecutor(self._workers) as threads:
            list(threads.map(read, range(len(data.components))))

    def _loaded(self, first_step: int) -> Iterator[Drawn]:
        from rollbook.data.loading.loader import Loader  # a state policy need not load numba

        data, pixels, config = self._data, self._pixels, self._data.card.config
        cropping = (
            {"image_dtype": "uint8"}
            if self._crops_itself
            else {"size": pixels.size, "random_crop_factor": pixels.crop}
        )
        cameras = () if self._held else self._cameras
        workers = self._workers if self._crops_itself and cameras else 1
        settings = {
            "sequence_length": config.timing.window,
            "stride": config.timing.stride,
            "batch_size": min(config.batch_size, int(data.sizes.sum())),
            "cameras": cameras,
            "split": "all",
            "episodes": data.episodes,
            "weights": None
            if data.chances is None
            else [component.weight or 0 for component in data.components],
            "seed": data.card.seed,
            "workers": workers,
            "memory_mb": _loader_mb(data, pixels) + 40 * workers,
        }
        loader = Loader(
            [component.source for component in data.components],
            LoaderConfig.parse(settings | cropping),
        )
        starts = [
            dict(zip(*pair, strict=True)) for pair in zip(data.episodes, data.starts, strict=True)
        ]
        epoch, place = divmod(first_step, len(loader))
        loader.load_state_dict(loader.state_dict() | {"epoch": epoch, "batch": place})
        for batch in (loaded for _ in count() for loaded in loader):
            places = zip(batch["dataset"].tolist(), batch["episode"].tolist(), strict=True)
            frames = {f"camera {n}": batch["images"][c].numpy() for n, c in enumerate(cameras)}
            yield frames | {"rows": batch["step"].numpy() + [starts[d][e] for d, e in places]}


def _free_bytes(device: torch.device) -> int | None:
    """Give the free memory of a GPU, or None for the CPU."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else None


def cropped(frames: Tensor, places: Tensor, pixels: PixelConfig) -> Tensor:
    """Crop uint8 (B, window, H, W, 3) at `places`, (B, 2), and resize it as the loader does."""
    axes = []
    for side, wanted, place in zip(frames.shape[2:4], pixels.size, places.T, strict=True):
        kept = max(int(np.float32(side) * np.float32(pixels.crop)), 1)
        centres = (
            (torch.arange(wanted, device=frames.device) + 0.5) * (kept / wanted) - 0.5
        ).clamp(0, kept - 1)
        axes.append((centres + (place[:, None] * (side - kept + 1)).floor() + 0.5) * (2 / side) - 1)
    grid = torch.stack(torch.broadcast_tensors(axes[1][:, None, :], axes[0][:, :, None]), dim=3)
    planes = frames.permute(0, 1, 4, 2, 3).flatten(1, 2) / 255
    resized = nn.functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return torch.unflatten(resized, 1, (-1, 3)).permute(0, 1, 3, 4, 2)


def _loader_mb(data: Demonstrations, pixels: PixelConfig) -> int:
    """Allow for the batches, the episodes' numbers, and the frames of the runs being dealt out."""
    config, timing = data.card.config, data.card.config.timing
    frame = max(
        math.prod(component.features[c].shape)
        for component in data.components
        for c in component.cameras
    )
    batches = 3 * config.batch_size * timing.window * max(12 * math.prod(pixels.size), frame)
    runs = POOL_RUNS * (LoaderConfig().run_length + timing.window * timing.stride)
    frames = len(data.card.cameras) * (batches + runs * frame)
    return 100 + (frames + (500 + 4 * data.card.widths[1]) * len(data.examples.first)) // 10**6
