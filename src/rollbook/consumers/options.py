"""Options that are the arguments of a function."""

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
    """Hold options against the names and annotations of the arguments after the first `skip`."""
    arguments = list(inspect.signature(resolve(function), eval_str=True).parameters.values())[skip:]
    named = {each.name: each for each in arguments if each.kind < each.VAR_KEYWORD}
    for key in given.keys() - named.keys() if len(named) == len(arguments) else ():
        raise UsageError(f"{where}: {unknown_name('option', key, named)}")
    values = dict(given)
    for key, each in named.items():
        if key not in given and each.default is each.empty:
            raise UsageError(f"{where} needs the option `{key}`")
        if key in given and each.annotation is not each.empty:
            value = as_list(given[key]) if isinstance(each.default, tuple) else given[key]
            adapter = TypeAdapter(each.annotation, config=ConfigDict(allow_inf_nan=False))
            try:
                values[key] = adapter.validate_python(value)
            except ValidationError as error:
                raise UsageError(explain(error, f"{where}: {key}")) from None
    return values
