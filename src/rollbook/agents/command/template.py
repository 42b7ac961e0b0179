"""Fill `{name}` in a shell command, so that a value is text whatever it holds."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from rollbook.core.errors import UsageError, unknown_name

PLACEHOLDERS = {
    "train": ("data", "name", "out", "seed", "threads", "weights", "resumed", "init", "log"),
    "serve": ("out", "host", "port", "seed"),
}
_NAME = r"[A-Za-z_][\w.-]*"
_TOKENS = re.compile(rf"""\$\{{|\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}|\\.|['"]""", re.DOTALL)
# How to expand a variable as one word, by the quote that is open.
_EXPANSIONS = {"": '"${{{}}}"', '"': "${{{}}}", "'": "'\"${{{}}}\"'"}


def fill(command: str, values: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
    """Give a command that names variables in their place, and the variables.

    `{{name}}` stands for the text `{name}`.
    """
    variables: dict[str, str] = {}
    quote = ""

    def replace(token: re.Match[str]) -> str:
        nonlocal quote
        if name := token[2]:
            if name not in values:
                hint = f"; for the text itself, write {{{token[0]}}}"
                raise UsageError(f"{unknown_name('placeholder', name, values)}{hint}")
            value = values[name]
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if "\0" in text:
                raise UsageError(f"{name} holds a NUL, which no command can be given")
            variables[variable := f"ROLLBOOK_VALUE_{len(variables)}"] = text
            return _EXPANSIONS[quote].format(variable)
        mark = token[0][-1] if quote == "'" else token[0]  # a backslash means nothing in there
        if mark in ("'", '"') and quote in ("", mark):
            quote = "" if quote else mark
        return token[1] or token[0]

    return _TOKENS.sub(replace, command), variables


def named(options: Mapping[str, Any], prefix: str = "options.") -> dict[str, Any]:
    """List options under their dotted names, such as `options.optimiser.rate`, and all as JSON."""
    found: dict[str, Any] = {prefix[:-1]: options}
    for key, value in options.items():
        found |= (
            named(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return found


def check(command: str, names: Iterable[str], options: Mapping[str, Any]) -> None:
    """Refuse a placeholder that will have no value."""
    fill(command, {**options, **named(options), **dict.fromkeys(names, "")})


def options_in(command: str, options: Mapping[str, Any]) -> set[str]:
    """Name the options that a command is given."""
    names = {
        token[2].removeprefix("options.").partition(".")[0]
        for token in _TOKENS.finditer(command)
        if token[2]
    }
    return set(options) if "options" in names else names.intersection(options)
