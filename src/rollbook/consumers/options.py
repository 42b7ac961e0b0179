"""Check a consumer's options, which are the arguments of its function."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.registry import Function, resolve
from rollbook.core.settings import as_list, explain


def checked(
    function: Function, given: Mapping[str, Any], where: str, *, skip: int
) -> dict[str, Any]:
    """Check options against the names and annotations of the arguments after the first `skip`."""
    arguments = list(inspect.signature(resolve(function), eval_str=True).parameters.values())[skip:]
    named = {
        argument.name: argument for argument in arguments if argument.kind < argument.VAR_KEYWORD
    }
    takes_any = len(named) < len(arguments)
    if not takes_any and (unknown := given.keys() - named.keys()):
        raise UsageError(f"{where}: {unknown_name('option', min(unknown), named)}")
    values = dict(given)
    for key, argument in named.items():
        if key not in given and argument.default is argument.empty:
            raise UsageError(f"{where} needs the option `{key}`")
        if key in given and argument.annotation is not argument.empty:
            value = as_list(given[key]) if isinstance(argument.default, tuple) else given[key]
            adapter = TypeAdapter(argument.annotation, config=ConfigDict(allow_inf_nan=False))
            try:
                values[key] = adapter.validate_python(value)
            except ValidationError as error:
                raise UsageError(explain(error, f"{where}: {key}")) from None
    return values
