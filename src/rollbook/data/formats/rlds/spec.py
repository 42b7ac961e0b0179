"""Read `features.json` into a flat list of fields."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.data.formats.rlds.entries import STEPS
from rollbook.data.formats.rlds.example import Values

_MAX_DEPTH = 60  # TFDS spends three levels on each of ours


class Field(NamedTuple):
    """How one key of an episode is stored."""

    kind: str  # numbers, text, image, or other for what rollbook does not read
    shape: tuple[int, ...] = ()  # of one row
    dtype: str = ""
    encoding: str = "none"

    def numbers(self, values: Values) -> Array:
        """Turn stored values into rows. Raises `ValueError` if they do not divide into rows."""
        dtype = np.dtype(self.dtype)
        if self.encoding != "none":
            size = dtype.itemsize * int(np.prod(self.shape))
            rows = [
                zlib.decompressobj().decompress(row, size + 1) if self.encoding == "zlib" else row
                for row in values
            ]
            values = np.frombuffer(b"".join(rows), dtype)
        return np.asarray(values).astype(dtype).reshape(-1, *self.shape)


def read_fields(path: Path) -> dict[str, Field]:
    """Give each field by its key in a record."""
    try:
        fields = dict(_flatten(read_json(path, DataError, max_depth=_MAX_DEPTH), ()))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(f"{path} does not describe TFDS features: {error!r}") from None
    if not any(key.startswith(f"{STEPS}/") for key in fields):
        raise DataError(f"{path} has no feature `{STEPS}`, so this is not an RLDS dataset")
    return fields


def _flatten(spec: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, Field]]:
    kind = (spec.get("pythonClassName") or spec["type"]).rpartition(".")[2]
    # Early versions of TFDS keep under `content` what later ones keep under a key for each kind.
    keys = ("featuresDict", "sequence", "tensor", "image", "content")
    body: dict[str, Any] = next((spec[key] for key in keys if key in spec), {})
    if kind == "FeaturesDict":
        children = body.get("features", body)
        for name, child in children.items():
            yield from _flatten(child, (*path, name))
    elif kind in ("Dataset", "Sequence") and path == (STEPS,):
        yield from _flatten(body["feature"], path)
    elif kind == "Sequence" and int(body.get("length") or -1) > 0:
        for key, field in _flatten(body["feature"], path):
            is_plain = field.kind in ("numbers", "text") and field.encoding == "none"
            shape = (int(body["length"]), *field.shape)
            yield key, field._replace(shape=shape) if is_plain else Field("other")
    else:
        yield "/".join(path), _field(kind, body)


def _field(kind: str, body: dict[str, Any]) -> Field:
    if kind == "Text":
        return Field("text")
    if kind == "ClassLabel":
        return Field("numbers", (), "int64")
    if kind not in ("Tensor", "Scalar", "Image"):
        return Field("other")
    sizes = body.get("shape", [])
    sizes = sizes.get("dimensions", []) if isinstance(sizes, dict) else sizes
    shape, dtype = tuple(-1 if size is None else int(size) for size in sizes), body.get("dtype", "")
    if kind == "Image":
        return Field(
            "image" if dtype in ("uint8", "", "uint16", "float32") else "other", shape, dtype
        )
    if dtype in ("string", "object", "str"):
        return Field("other" if min(shape, default=1) < 1 else "text", shape)
    if dtype == "bfloat16" or min(shape, default=1) < 1 or np.dtype(dtype).kind not in "biuf":
        return Field("other")
    return Field("numbers", shape, dtype, (body.get("encoding") or "none").lower())
