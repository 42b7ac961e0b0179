"""Choose the episodes of a derived dataset."""

import ast
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import numpy as np
import simpleeval
from pydantic import BeforeValidator, Field, field_validator, model_validator

from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.settings import Settings, as_list
from rollbook.data.checks.config import CHECKS

_Index = Annotated[int, Field(ge=0, strict=True)]
_LONGEST = 2000
_ALLOWED = (
    *(ast.Expression, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.Name),
    *(ast.List, ast.Tuple, ast.Subscript, ast.Load, ast.boolop, ast.cmpop, ast.Not, ast.USub),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod),
)


class Selection(Settings):
    """An episode stays if it passes all of these. Indices count through all inputs, from 0."""

    where: str | None = Field(default=None, max_length=_LONGEST)
    # The indices to keep, or how many of those that pass the rest.
    episodes: Annotated[int, Field(ge=1, strict=True)] | tuple[_Index, ...] | None = None
    exclude: Annotated[tuple[_Index, ...], BeforeValidator(as_list)] = ()
    without_findings: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()  # checks, or `any`

    @property
    def reads_findings(self) -> bool:
        """Whether it needs its inputs' validation reports."""
        return bool(self.without_findings) or "findings" in (self.where or "")

    def check_indices(self, count: int) -> None:
        """Refuse an index past the last of `count` episodes."""
        listed = self.episodes if isinstance(self.episodes, tuple) else ()
        if (highest := max((*listed, *self.exclude), default=0)) >= count:
            raise UsageError(f"there is no episode {highest}; its inputs have {count}")

    def refusal(self, episode: Episode, about: Mapping[str, Any], kept: int) -> str:
        """Say why an episode is left out, if it is. `about` has its `index` and `findings`."""
        found: Collection[str] = about["findings"]
        unwanted = (
            found if "any" in self.without_findings else set(found) & set(self.without_findings)
        )
        if about["index"] in self.exclude:
            return "listed under exclude"
        if isinstance(self.episodes, tuple) and about["index"] not in self.episodes:
            return "not listed under episodes"
        if unwanted:
            return f"validation found {', '.join(sorted(unwanted))}"
        if self.where and not _holds(self.where, episode, about):
            return f"fails where: {self.where}"
        return f"past the first {kept}" if self.episodes == kept else ""

    @field_validator("where")
    @classmethod
    def _check_condition(cls, text: str) -> str:
        try:
            nodes = list(ast.walk(ast.parse(f"({text})", mode="eval")))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise UsageError(
                f"{shorten(text)} is no condition, such as `success and steps < 100`"
            ) from None
        if not all(isinstance(node, _ALLOWED) for node in nodes):
            raise UsageError(
                "a condition holds only names, values, lists, comparisons, "
                "`and`, `or`, `not` and + - * / %"
            )
        return text

    @model_validator(mode="before")
    @classmethod
    def _read_switch(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and isinstance(on := values.get("without_findings"), bool):
            return {**values, "without_findings": ("any",) * on}
        return values

    @field_validator("without_findings")
    @classmethod
    def _check_names(cls, checks: tuple[str, ...]) -> tuple[str, ...]:
        for check in checks:
            if check not in (*CHECKS, "any"):
                raise unknown_name("check", check, (*CHECKS, "any"))
        return tuple(sorted(set(checks)))


def _holds(condition: str, episode: Episode, about: Mapping[str, Any]) -> bool:
    metadata = {
        k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in episode.metadata.items()
    }
    labels = ("success", "truncated", "seed", "instruction", "task", "split")
    values = metadata | {
        **{name: getattr(episode, name) for name in labels},
        "steps": len(episode),
        "seconds": len(episode) / episode.fps if episode.fps else None,
        "reward": None if episode.reward is None else float(episode.reward.sum(dtype=float)),
        "metadata": metadata,
        "true": True,
        "false": False,
        **about,
    }
    names = {name: value for name, value in values.items() if value is not None}
    where = f"where: episode {about['episode']} of {about['source']}"
    try:
        return bool(simpleeval.EvalWithCompoundTypes(names=names).eval(f"({condition})"))
    except simpleeval.NameNotDefined as error:
        fault = (
            f"it states no {error.name}"
            if error.name in values
            else unknown_name("name", error.name, names)
        )
        raise UsageError(f"{where}: {fault}") from None
    except (
        simpleeval.InvalidExpression,
        TypeError,
        ValueError,
        LookupError,
        ArithmeticError,
    ) as error:
        raise UsageError(f"{where}: {error!r}") from None
