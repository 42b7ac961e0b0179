"""Write the lines of params.yaml that build a dataset of the episodes chosen in the viewer."""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML

from rollbook.core.documents import MAX_YAML_BYTES
from rollbook.core.errors import DataError, UsageError
from rollbook.data.checks.config import UNWAIVABLE, ValidateConfig
from rollbook.data.transforms.indices import folded
from rollbook.reports.findings import Findings

_LONGEST_LIST = 100  # more indices are written as ranges


@dataclass(frozen=True)
class EntryNames:
    """How params.yaml refers to the dataset that is shown.

    Attributes:
        dataset: An unused name for the new dataset.
        inputs: The names for its `from`, each with its number of episodes, in the viewer's order.
        source: The name under `sources:` behind those, if they are a source's.
        source_keys: The keys of that source, unless the project has it already.
        accepted: The checks whose failures the project already accepts for it.

    """

    dataset: str
    inputs: Mapping[str, int]
    source: str = ""
    source_keys: Mapping[str, Any] = field(default_factory=dict)
    accepted: Collection[str] = ()


def entry_for(
    episodes: Sequence[int],
    names: EntryNames,
    config: ValidateConfig,
    findings: Findings,
    failed_in_inputs: Collection[str],
) -> str:
    """Give the entry for some `episodes` of a dataset that `config` has validated.

    It accepts the failures without which it would not build: `failed_in_inputs` for the source,
    and for the new dataset those among `findings` that concern its episodes.
    """
    if damage := sorted(set(failed_in_inputs).intersection(UNWAIVABLE)):
        raise DataError(
            f"The dataset is damaged ({', '.join(damage)}), so nothing can be derived from it. "
            "`rollbook repair` saves what is whole, and marks hold for that too."
        )
    by_input, first, chosen = {}, 0, set(episodes)
    for name, count in names.inputs.items():
        if own := sorted(n - first for n in chosen if first <= n < first + count):
            by_input[name] = own if len(own) <= _LONGEST_LIST else [folded(own)]
        first += count
    if not chosen or not all(0 <= number < first for number in chosen):
        raise UsageError("No episode is chosen." if not chosen else "Not all of those exist.")
    text = ""
    if names.source and (names.source_keys or not set(names.accepted) >= set(failed_in_inputs)):
        accepted = {*failed_in_inputs, *names.accepted}
        keys = {**names.source_keys, "validate": _validation(config, accepted)}
        text += _section("sources", names.source, keys)
    failing = {
        finding["check"]
        for finding in findings
        if finding["episode"] in chosen or finding["episode"] is None
        # A share of idle steps that only warns in one episode can be too much in a few such.
        if finding["severity"] == "error" or finding["check"] == "idle_steps"
    }
    keys = {
        "from": list(by_input),
        "episodes": by_input if len(by_input) > 1 else next(iter(by_input.values())),
        "validate": _validation(config, failing),
        "export": {"formats": []},
    }
    text += _section("datasets", names.dataset, keys)
    if len(text.encode()) > MAX_YAML_BYTES:
        raise UsageError("These are too many to list in params.yaml. Choose them with `where`.")
    return text


def _validation(config: ValidateConfig, failing: Collection[str]) -> dict[str, Any]:
    return config.accepting(failing).model_dump(mode="json", exclude_defaults=True)


def _section(section: str, name: str, keys: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.representer.sort_base_mapping_type_on_output = MAX_YAML_BYTES, False
    yaml.dump({section: {name: {key: value for key, value in keys.items() if value}}}, text)
    return text.getvalue()
