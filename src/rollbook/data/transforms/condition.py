"""Check and evaluate the conditions of a derived dataset, `where` and `val`."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Self

import numpy as np
import simpleeval

from rollbook.core.display import note
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.identity import identity_of
from rollbook.data.marks import Mark
from rollbook.data.quality.measures import MEASURES

MAX_LENGTH = 2000  # characters of a condition
MAX_DEPTH = 100  # levels of its syntax tree
MAX_ITEMS = 10_000  # of a list or a text that it builds, with nested lists unfolded
_ALLOWED = (
    *(ast.Expression, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.Name),
    *(ast.List, ast.Tuple, ast.Subscript, ast.Load, ast.boolop, ast.cmpop, ast.Not, ast.USub),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod),
)
_SEQUENCES = (list, tuple, str, bytes)


def check_condition(text: str) -> str:
    """Return `text` if it is a condition within the limits, and raise a `UsageError` if not."""
    try:
        level: list[ast.AST] = [_parse(text)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UsageError(
            f"{shorten(text)} is no condition, such as `success and steps < 100`"
        ) from None
    for _ in range(MAX_DEPTH):
        if not all(isinstance(node, _ALLOWED) for node in level):
            raise UsageError(
                "a condition holds only names, values, lists, comparisons, "
                "`and`, `or`, `not` and + - * / %"
            )
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise UsageError(f"the condition is nested deeper than the limit of {MAX_DEPTH} levels")
    return text


def mentions(conditions: Iterable[str | None], names: Collection[str]) -> bool:
    """Tell whether any of the conditions may use one of these names."""
    return any(word in names for text in conditions for word in re.findall(r"\w+", text or ""))


def holds(
    condition: str,
    episode: Episode,
    about: Mapping[str, Any],
    inputs: Collection[str],
    key: str = "where",
) -> bool:
    """Evaluate a condition for one episode.

    A key of the episode's metadata takes precedence over a built-in name. Both stay within reach,
    as `metadata['source']` and `builtin['source']`.

    Args:
        condition: A text that `check_condition` has passed.
        episode: The episode, which needs no frames.
        about: The built-in values that the episode itself lacks, such as `source` and `episode`.
        inputs: The names of all datasets that the episodes come from.
        key: The parameter that holds the condition, for messages.

    """
    metadata = {key: _comparable(value) for key, value in episode.metadata.items()}
    labels = ("success", "truncated", "seed", "instruction", "task", "split")
    built_in = {
        **{name: getattr(episode, name) for name in labels},
        "steps": len(episode),
        "seconds": len(episode) / episode.fps if episode.fps else None,
        "reward": _total_reward(episode),
        "origin": (episode.provenance and episode.provenance.origin) or about["source"],
        "identity": identity_of(episode),
        **about,
    }
    place = f"{key}: episode {about['episode']} of {about['source']}"
    _check_clashes(condition, metadata, built_in, inputs, place)
    values = built_in | metadata
    values |= {"metadata": metadata, "builtin": built_in, "true": True, "false": False}
    names = {name: value for name, value in values.items() if value is not None}
    evaluator = simpleeval.EvalWithCompoundTypes(operators=_OPERATORS, names=names)
    try:
        return bool(evaluator.eval(f"({condition})"))
    except simpleeval.NameNotDefined as error:
        if error.name in Mark._fields:
            raise UsageError(
                f"{key}: `{error.name}` needs a file of marks, and there is none; mark episodes "
                "in `rollbook view`, or name the file as `marks`"
            ) from None
        if error.name in values:
            raise UsageError(f"{place}: it states no {error.name}") from None
        known = {**names, **MEASURES, **Mark()._asdict()}
        raise UsageError(f"{place}: {unknown_name('name', error.name, known)}") from None
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None
    except (
        simpleeval.InvalidExpression,
        TypeError,
        ValueError,
        LookupError,
        ArithmeticError,
    ) as error:
        raise UsageError(f"{place}: {error!r}") from None


def _parse(condition: str) -> ast.AST:
    return ast.parse(f"({condition})", mode="eval")


def _check_clashes(
    condition: str,
    metadata: Mapping[str, Any],
    built_in: Mapping[str, Any],
    inputs: Collection[str],
    place: str,
) -> None:
    """Say which value a name stands for if it has two, and refuse where either could be meant."""
    clashes = {key for key in metadata.keys() & built_in.keys() if metadata[key] != built_in[key]}
    if not clashes:
        return
    nodes = list(ast.walk(_parse(condition)))
    constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
    for name in sorted(clashes & {node.id for node in nodes if isinstance(node, ast.Name)}):
        if name == "source" and constants.intersection(inputs):
            raise UsageError(
                f"{place}: `source` is both a key of its metadata and the name of its dataset; "
                "write metadata['source'] or builtin['source']"
            )
        note(
            f"in a condition, `{name}` is the metadata's; rollbook's own value is builtin['{name}']"
        )


class _Rounded(float):
    """A number from a narrow float type. It equals any number that rounds to it in that type."""

    _stored: np.floating[Any]

    @classmethod
    def of(cls, stored: np.floating[Any]) -> Self:
        number = cls(str(stored))  # the shortest decimal, so that arithmetic starts from 0.1 too
        number._stored = stored
        return number

    def _compare(self, other: Any, relation: Callable[[Any, Any], bool]) -> bool:
        with np.errstate(over="ignore"):
            is_equal = isinstance(other, float) and self._stored.dtype.type(other) == self._stored
        return bool(relation(float(self), float(self) if is_equal else _plain(other)))

    def __eq__(self, other: object) -> bool:
        return self._compare(other, operator.eq)

    def __ne__(self, other: object) -> bool:
        return self._compare(other, operator.ne)

    def __lt__(self, other: float) -> bool:
        return self._compare(other, operator.lt)

    def __le__(self, other: float) -> bool:
        return self._compare(other, operator.le)

    def __gt__(self, other: float) -> bool:
        return self._compare(other, operator.gt)

    def __ge__(self, other: float) -> bool:
        return self._compare(other, operator.ge)


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, _Rounded) else value


def _comparable(value: Any) -> Any:
    """Turn a value of the metadata into Python's own types, minding the precision that it had."""
    if isinstance(value, np.ndarray):
        is_narrow = value.dtype in (np.float16, np.float32)
        return _comparable(
            (list(value) if value.ndim else value[()]) if is_narrow else value.tolist()
        )
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    if not isinstance(value, float | np.floating):
        return value.item() if isinstance(value, np.generic) else value
    if not np.isfinite(value) or float(value).is_integer():
        return float(value)
    if isinstance(value, np.float16 | np.float32):
        return _Rounded.of(value)
    # Readers widen a single float32 to Python's float, where only its digits tell its type.
    return _Rounded.of(np.float32(value)) if float(np.float32(value)) == value else float(value)


def _total_reward(episode: Episode) -> Any:
    if episode.reward is None:
        return None
    total = episode.reward.sum(dtype=float)
    return _comparable(np.float32(total) if episode.reward.dtype == np.float32 else total)


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return _size(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(max(_size(item), 1) for item in value)
    return len(value) if isinstance(value, str | bytes) else 1


def _check_size(size: int) -> None:
    if size > MAX_ITEMS:
        raise UsageError(f"it builds a list or a text above the limit of {MAX_ITEMS} items")


def _add(first: Any, second: Any) -> Any:
    if isinstance(first, _SEQUENCES):
        _check_size(_size(first) + _size(second))
    return first + second


def _multiply(first: Any, second: Any) -> Any:
    for sequence, count in ((first, second), (second, first)):
        if isinstance(sequence, _SEQUENCES) and isinstance(count, int):
            _check_size(_size(sequence) * count)
    return first * second


def _remainder(first: Any, second: Any) -> Any:
    if isinstance(first, str | bytes):  # which would be formatted, to any width
        raise UsageError("% takes numbers, and not a text")
    return first % second


_OPERATORS = simpleeval.DEFAULT_OPERATORS | {
    ast.Add: _add,
    ast.Mult: _multiply,
    ast.Mod: _remainder,
}
