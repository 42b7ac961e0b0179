"""Read pickles of plain values and numpy arrays, without running anything.

`pickle.load` is not safe even with a list of allowed names: numpy's constructors trust their
arguments, and can be made to take bytes for pointers. So the opcodes are only parsed, and the
values are built here.
"""

import io
import math
import pickle
import pickletools
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError, shorten

MAX_BYTES = 2**30
MAX_OPCODES = 5_000_000

_LITERALS = frozenset(
    [
        "INT",
        "BININT",
        "BININT1",
        "BININT2",
        "LONG",
        "LONG1",
        "FLOAT",
        "BINFLOAT",
        "UNICODE",
        "BINUNICODE",
        "SHORT_BINUNICODE",
        "BINUNICODE8",
        "BINBYTES",
        "SHORT_BINBYTES",
        "BINBYTES8",
        "BYTEARRAY8",
    ]
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_IGNORED = frozenset({"PROTO", "FRAME", "READONLY_BUFFER", "STOP"})
_PLAIN_TYPE = re.compile(r"[biufcSU]\d{1,7}|O[48]?")
_KEY_TYPES = (str, bytes, int, float, type(None))  # a nested tuple could take for ever to hash

# zipfile raises a RuntimeError for a password, and a kind of one for an unknown compression.
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def read_pickle(path: Path | zipfile.Path) -> Any:
    """Read a pickle from numpy 1 or 2, and refuse by name whatever is not plain data."""
    try:
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        size = (
            path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size
        )
        if size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        return _Machine().run(path.read_bytes())
    except ZIP_FAULTS as error:
        raise DataError(f"cannot read {path}: {error}") from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise DataError(f"cannot read {path} as a pickle of plain data: {error}"[:500]) from None


def pickled(value: object) -> bytes:
    """Give a pickle that numpy 1, which RVT and PerAct run on, loads as numpy 2 does."""
    _PortablePickler(file := io.BytesIO(), protocol=4).dump(value)
    return file.getvalue()


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):  # numpy 2 would name a module that numpy 1 lacks
            return np.ndarray, ((0,),), value.__reduce__()[2]
        return NotImplemented


@dataclass
class _Unbuilt:
    """An array or a dtype that waits for its state."""

    type_code: str | None = None
    built: Any = None


def _dtype(code: object, *_: object) -> _Unbuilt:
    if not isinstance(code, str) or not _PLAIN_TYPE.fullmatch(code):
        raise ValueError("an array's type is not a number, a text or a list of plain values")
    return _Unbuilt(code)


def _array(content: Any, dtype: Any, shape: Any, order: Any) -> Array:
    if not isinstance(dtype, np.dtype) or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("an array has no proper type or shape")
    if dtype.hasobject:
        if not isinstance(content, list):
            raise ValueError("an array of objects holds no list")
        if any(isinstance(item, np.ndarray) and item.dtype.hasobject for item in content):
            raise ValueError("arrays of objects are nested")  # freeing a deep nest would crash
        return np.fromiter(content, object, len(content)).reshape(shape)
    if len(shape) > 64 or len(content) != math.prod(shape) * dtype.itemsize:
        raise ValueError("an array's bytes do not fit its shape")
    if dtype.kind == "U" and (np.frombuffer(content, f"{dtype.str[0]}u4") > sys.maxunicode).any():
        raise ValueError("an array of texts holds what is no letter")
    flat = np.frombuffer(content, dtype) if dtype.itemsize else np.array([""][: math.prod(shape)])
    return flat.reshape(shape, order="F" if order == "F" else "C")


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _dtype,
    "numpy.ndarray": lambda _shape: _Unbuilt(),
    "numpy.core.multiarray._reconstruct": lambda _class, _shape, _type: _Unbuilt(),
    "numpy.core.multiarray.scalar": lambda dtype, content: _array(content, dtype, (), "C")[()],
    "numpy.core.numeric._frombuffer": _array,
    # How protocols before 3 spell bytes.
    "_codecs.encode": lambda text, _encoding: str.encode(text, "latin1"),
}


class _Machine:
    """Pickle's stack machine, with only the opcodes that plain data needs."""

    def __init__(self) -> None:
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._work_left = 0

    def run(self, content: bytes) -> Any:
        self._work_left = 4 * len(content)
        stack = self._stack
        for count, (opcode, argument, _) in enumerate(pickletools.genops(io.BytesIO(content))):
            name = opcode.name
            if count > MAX_OPCODES:
                raise ValueError(f"it has more than the limit of {MAX_OPCODES} opcodes")
            if name == "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            elif name in _LITERALS:
                stack.append(argument)
            elif name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            elif name not in _IGNORED:
                self._step(name, argument)
        return stack.pop()

    def _step(self, name: str, argument: Any) -> None:
        stack = self._stack
        match name:
            case "GET" | "BINGET" | "LONG_BINGET":
                value = self._memo[argument]
                is_built = isinstance(value, _Unbuilt) and value.built is not None
                stack.append(value.built if is_built else value)
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[_check_index(argument)] = stack[-1]
            case "MARK":
                self._marks.append(len(stack))
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                items = self._take(int(name[-1]) if name != "TUPLE" else None)
                stack.append(tuple(items))
            case "EMPTY_LIST" | "LIST":
                stack.append(self._take(None) if name == "LIST" else [])
            case "EMPTY_DICT" | "DICT":
                stack.append(dict(_pairs(self._take(None) if name == "DICT" else [])))
            case "APPEND" | "APPENDS":
                items = self._take(1 if name == "APPEND" else None)
                list.extend(stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if name == "SETITEM" else None)
                dict.update(stack[-1], _pairs(items))
            case "GLOBAL" | "INST":
                stack.append(_constructor(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(_constructor(*self._take(2)))
            case "REDUCE":
                constructor, arguments = self._take(2)
                self._charge(arguments)
                stack.append(constructor(*arguments))  # nothing else on the stack can be called
            case "BUILD":
                unbuilt, state = self._take(2)
                self._charge(state)
                stack.append(_build(unbuilt, state))
            case _:
                raise ValueError(f"it uses {name}, which plain data does not need")

    def _take(self, count: int | None) -> list[Any]:
        """Pop `count` values, or with None all since the last mark."""
        start = self._marks.pop() if count is None else len(self._stack) - count
        if start < 0:
            raise ValueError("it is damaged")
        items, self._stack[start:] = self._stack[start:], []
        return items

    def _charge(self, parts: Any) -> None:
        """Keep a small file from making many copies of one large value."""
        if not isinstance(parts, tuple):
            raise ValueError("it is damaged")
        self._work_left -= len(parts) // 8 + sum(
            len(part) for part in parts[:8] if isinstance(part, list | str | tuple)
        )
        if self._work_left < 0:
            raise ValueError("it unfolds into far more than it stores")


def _constructor(module: str, name: str) -> Callable[..., Any]:
    full_name = ".".join([module, name])
    constructor = _CONSTRUCTORS.get(full_name.replace("numpy._core.", "numpy.core."))
    if constructor is None:
        raise ValueError(f"it names {shorten(full_name, 100)}; only numpy's arrays are allowed")
    return constructor


def _build(unbuilt: Any, state: Any) -> Any:
    if not isinstance(unbuilt, _Unbuilt):
        raise ValueError("it sets the state of something other than an array")
    if unbuilt.type_code is not None:
        dtype = np.dtype("O" if unbuilt.type_code[0] == "O" else unbuilt.type_code)
        unbuilt.built = dtype.newbyteorder(">") if state[1] == ">" else dtype
    else:
        shape, dtype, is_fortran, content = state[-4:]
        unbuilt.built = _array(content, dtype, shape, "F" if is_fortran else "C")
    return unbuilt.built


def _check_index(key: Any) -> Any:
    """Larger numbers can all share one hash, which would make filling a dict take for ever."""
    if isinstance(key, int) and not -(2**63) <= key < 2**64:
        raise ValueError("a key is a number of more than 64 bits")
    return key


def _pairs(items: list[Any]) -> Iterable[tuple[Any, Any]]:
    keys = [key.item() if isinstance(key, np.generic) else key for key in items[::2]]
    if not all(isinstance(key, _KEY_TYPES) for key in keys):
        raise ValueError("a key is neither a number nor a text")
    return zip(map(_check_index, keys), items[1::2], strict=True)
