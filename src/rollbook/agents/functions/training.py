"""Call a user's `train` function, with the datasets and the further arguments that it names."""

import copy
import functools
import importlib.util
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from rollbook.agents.contract import Training
from rollbook.core.dataset import Dataset
from rollbook.core.gpus import visible_gpus
from rollbook.core.registry import FORMATS
from rollbook.data.export.export import write
from rollbook.data.formats.registration import LOSSLESS_FORMAT
from rollbook.data.mix import MixComponent
from rollbook.data.splits import already_split
from rollbook.data.subset import Subset


def call_train(
    train: Callable[..., Any],
    wanted: Collection[str],
    components: Sequence[MixComponent],
    training: Training,
) -> None:
    """Let `train` fill `training.out`. `wanted` names the further arguments that it takes."""
    config = training.config
    offered: dict[str, Any] = {key: getattr(training, key) for key in ("init", "log", "resumed")}
    if "device" in wanted:
        offered["device"] = device_name(config.device)
    further = {name: value for name, value in offered.items() if name in wanted}
    with tempfile.TemporaryDirectory(dir=training.scratch.parent) as scratch, already_split():
        datasets = [_handed_over(each, Path(scratch, str(n))) for n, each in enumerate(components)]
        train(datasets, training.out, copy.deepcopy(config.options), training.seed, **further)


def device_name(wanted: str) -> str:
    """Turn `auto` into `cuda` if there is a GPU, which torch must find if it is installed."""
    if wanted != "auto":
        return wanted
    if importlib.util.find_spec("torch") is None:
        return "cuda" if visible_gpus() else "cpu"
    from rollbook.agents.compute import choose_device

    return choose_device(wanted).type


def _handed_over(component: MixComponent, folder: Path) -> Dataset:
    dataset: Dataset = _Copied(component, folder)
    if component.is_whole:
        is_selection = FORMATS.get(component.format).refers_to_inputs
        dataset = _CopiedSelection(component, folder) if is_selection else component.whole
    dataset.weight = component.weight
    return dataset


class _Copied(Subset):
    """Its `path` leads to its own episodes alone, which are written if anybody asks for it."""

    def __init__(self, component: MixComponent, folder: Path) -> None:
        super().__init__(component, range(len(component)))
        self._folder = folder

    @functools.cached_property
    def path(self) -> Path:  # type: ignore[override]
        self._folder.mkdir()
        # Some formats take compressed pictures over as they are. The rest are written losslessly.
        declared = FORMATS.get(self.format)
        options: dict[str, Any] = {"format": LOSSLESS_FORMAT}
        if declared.copy_options is not None:
            options = {"format": self.format, **declared.copy_options}
            options |= {"name": "data"} if declared.holds_name else {}
        write(self._folder, [self.whole], val_share=0, allow_loss=True, **options)
        return self._folder


class _CopiedSelection(_Copied):
    """Its `path` is a zarr buffer, which any program opens. rollbook's own loaders need no copy."""

    def __fspath__(self) -> str:
        return str(self.whole.path)
