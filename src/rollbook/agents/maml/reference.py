"""Read pytorch-maml-rl's configs: a run's `config.json`, or the YAML file that it started from."""

import difflib
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rollbook.agents.maml.config import MamlConfig
from rollbook.core.documents import read_json, read_yaml
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.settings import explain

_KEYS = {
    "gamma": "gamma",
    "gae-lambda": "gae_lambda",
    "first-order": "first_order",
    "hidden-sizes": "hidden_sizes",
    "nonlinearity": "nonlinearity",
    "fast-batch-size": "episodes",
    "num-steps": "inner_steps",
    "fast-lr": "inner_rate",
    "num-batches": "iterations",
    "meta-batch-size": "meta_batch_size",
    "max-kl": "max_kl",
    "cg-iters": "cg_iterations",
    "cg-damping": "cg_damping",
    "ls-max-steps": "line_search_steps",
    "ls-backtrack-ratio": "line_search_ratio",
}
# A default in place of one of these would silently test something else.
_NEEDED = (
    *("env-name", "hidden-sizes", "nonlinearity", "fast-batch-size"),
    *("num-steps", "fast-lr", "gamma", "gae-lambda"),
)
# Its command line, which it saves with the rest.
_IGNORED = ("config", "output_folder", "seed", "num_workers", "use_cuda", "device")
_FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "2DNavigation-v0": ("navigation", {"action_scale": 0.1}),
    "HalfCheetahDir-v2": ("cheetah_direction", {"normalization_scale": 1.0}),
    "HalfCheetahVel-v2": ("cheetah_velocity", {"normalization_scale": 1.0}),
}
_OPTIONS = {"normalization_scale": "action_scale", "k": "arms"}


def read_reference_config(path: Path) -> MamlConfig:
    """Give the same run in rollbook's terms. Errors name the file's own keys."""
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    document = read_yaml(path) if is_yaml else read_json(path)
    if not isinstance(document, dict):
        raise UsageError(f"{path}: expected `key: value` pairs, found {shorten(document)}")
    known = [*_KEYS, "env-name", "env-kwargs", *_IGNORED]
    for key in (key for key in document if key not in known):
        # Forks save flags of their own, but a slip in one of these keys must not pass.
        if difflib.get_close_matches(str(key).lower()[:100], set(known) - set(document), 1, 0.8):
            raise UsageError(f"{path}: {unknown_name('key', key, known)}")
        print(f"{path}: the key {shorten(key)} is not used", file=sys.stderr)
    if absent := [key for key in _NEEDED if document.get(key) is None]:
        raise UsageError(f"{path}: {absent[0]} is missing")
    options = document.get("env-kwargs") or {}
    if not isinstance(options, dict):
        raise UsageError(f"{path}: env-kwargs must be `key: value` pairs, found {shorten(options)}")
    values = {ours: document[theirs] for theirs, ours in _KEYS.items() if theirs in document}
    values["env"] = _env(str(document["env-name"]).strip(), options)
    try:
        return MamlConfig.model_validate(values)
    except ValidationError as error:
        theirs = {ours: key for key, ours in _KEYS.items()} | {"env: options": "env-kwargs"}
        text = re.sub(rf"\b({'|'.join(theirs)})\b", lambda found: theirs[found[0]], explain(error))
        raise UsageError(f"{path}: {text}") from None


def _env(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given)
    horizon = options.pop("max_episode_steps", None)
    if bandit := re.fullmatch(r"Bandit-K(\d{1,5})-v0", name):
        family, options = "bandit", {"k": int(bandit[1]), **options}
    elif name in _FAMILIES:
        family, own = _FAMILIES[name]
        options = own | options
    else:
        return {"family": name, "horizon": horizon, "options": options}
    renamed = {_OPTIONS.get(key, key): value for key, value in options.items()}
    return {"family": family, "horizon": horizon, "options": renamed}
