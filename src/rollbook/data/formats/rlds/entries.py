"""Fields with their values, and the `features.json` by which TensorFlow Datasets reads them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from rollbook.core.episode import Array

STEPS = "steps"
_MODULE = "tensorflow_datasets.core.features"


@dataclass(frozen=True)
class Entry:
    """One field of an episode: its values, and TFDS's description of a single row."""

    values: Array | Iterable[bytes]  # which may be gone through only once
    spec: dict[str, Any]


def tensor(rows: Array, description: str) -> Entry:
    """Make an entry of numbers, (N, ...)."""
    # A record's floats have 32 bits, so wider ones go in as bytes, which TFDS allows for tensors.
    is_wide = rows.dtype == np.float64
    kind = "tensor_feature.Tensor" if rows.ndim > 1 or is_wide else "scalar.Scalar"
    layout = {
        "shape": _shape(rows.shape[1:]),
        "dtype": rows.dtype.name,
        "encoding": "bytes" if is_wide else "none",
    }
    values = (row.tobytes() for row in rows) if is_wide else rows
    return Entry(values, _spec(kind, tensor=layout, description=description))


def text(rows: Array, description: str) -> Entry:
    """Make an entry of strings, (N, ...)."""
    spec = _spec("text_feature.Text", text={}, description=description)
    if rows.ndim > 1:
        layout = {"shape": _shape(rows.shape[1:]), "dtype": "string", "encoding": "none"}
        spec = _spec("tensor_feature.Tensor", tensor=layout, description=description)
    return Entry([row.encode() for row in rows.flat], spec)


def image(images: Iterator[bytes], shape: tuple[int, ...], description: str) -> Entry:
    """Make an entry of JPEG or PNG files, each of the `shape` (H, W, 3)."""
    encoding = "png" if (first := next(images)).startswith(b"\x89PNG") else "jpeg"
    layout = {"shape": _shape(shape), "dtype": "uint8", "encodingFormat": encoding}
    spec = _spec("image_feature.Image", image=layout, description=description)
    return Entry(chain([first], images), spec)


def describe(features: Mapping[str, Entry], *, is_root: bool = True) -> dict[str, Any]:
    """Give the content of `features.json` for features whose keys are paths joined with `/`."""
    children = {}
    for name in dict.fromkeys(key.partition("/")[0] for key in features):
        if name in features:
            children[name] = features[name].spec
            continue
        below = {k.partition("/")[2]: f for k, f in features.items() if k.startswith(f"{name}/")}
        children[name] = describe(below, is_root=False)
        if is_root and name == STEPS:
            sequence = {"feature": children[name], "length": "-1"}
            children[name] = _spec("dataset_feature.Dataset", sequence=sequence)
    return _spec("features_dict.FeaturesDict", featuresDict={"features": children})


def _spec(class_name: str, **content: object) -> dict[str, Any]:
    return {"pythonClassName": f"{_MODULE}.{class_name}", **content}


def _shape(sizes: tuple[int, ...]) -> dict[str, list[str]]:
    return {"dimensions": [str(size) for size in sizes]} if sizes else {}
