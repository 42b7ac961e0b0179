"""Let a command that takes one dataset go through the matches of a pattern."""

import functools
import io
import json
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from rollbook.core.errors import UsageError

Command = Callable[..., None]


def for_each_match(source: str = "path", target: str = "out") -> Callable[[Command], Command]:
    """Run a command once for each match of its argument `source`, into `<target>/<origin>`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            from rollbook.data.remote.address import is_pattern

            if given[source] and is_pattern(given[source]):
                _run_on_matches(command, given, source, target)
            else:
                command(**given)

        return run

    return decorate


def _run_on_matches(command: Command, given: dict[str, Any], source: str, target: str) -> None:
    from rollbook.data.fields import fields_of
    from rollbook.data.patterns import expanded

    if not given[target]:
        raise UsageError("with a pattern, name the folder for all results with --out")
    documents = {}
    for match in expanded([given[source]], given.get("fields")):
        origin = fields_of(match).origin
        place = type(given[target])(f"{given[target]}".rstrip("/") + f"/{origin}")
        own = given | {source: match, target: place}
        if "fields" in own:
            own["fields"] = None  # the match carries them
        if given["as_json"]:
            with redirect_stdout(io.StringIO()) as printed:
                command(**own)
            documents[origin] = json.loads(printed.getvalue())
        else:
            command(**own)
    if given["as_json"]:
        print(json.dumps({"datasets": documents}))
