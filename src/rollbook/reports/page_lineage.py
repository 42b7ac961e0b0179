"""Lay out a page's lineage as steps, from its own figures down to the data, linked both ways."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import PurePosixPath
from typing import Any

from rollbook.core.names import plain_name

Artifact = dict[str, Any]  # as `lineage.trace` gives it
_PAGES = "reports/pages/"
DATA_GROUPS = ("tasks", "sources", "derived", "recordings")  # the folders of datasets' pages


def with_pages(artifacts: list[Artifact], places: Mapping[str, str]) -> list[Artifact]:
    """Give each artifact the `page` that shows it, such as `tasks/reach-v3`, or None.

    `places` has the paths of the project's artifacts, its pages among them.
    """
    pages = {path.removeprefix(_PAGES) for path in places.values() if path.startswith(_PAGES)}
    return [each | {"page": _page_of(each, pages)} for each in artifacts]


def _page_of(artifact: Artifact, pages: Collection[str]) -> str | None:
    path = artifact["path"] or ""
    parts = PurePosixPath(path.removesuffix(".zarr")).parts
    if not parts or artifact["role"] in ("check", "keyframes"):
        return None
    if artifact["role"] == "outside":
        name = path.removeprefix("sources.")
        candidates = [f"sources/{plain_name(name).lower() if '/' in name else name}"]
    elif artifact["role"] == "result":
        candidates = [f"agents/{name}" for name in parts[2:3]]
    elif "recordings" in parts[:2]:
        # data/recordings/<agent>/<seed>[/tasks/<task>]/<store>
        candidates = [f"recordings/{'-'.join((*parts[2:4], *parts[5:-1]))}"]
    else:
        candidates = [f"{group}/{parts[-1]}" for group in DATA_GROUPS]
    return next((page for page in candidates if page in pages), None)


def data_pages(artifacts: Sequence[Artifact]) -> list[str]:
    """Name the pages of the datasets among `artifacts`, the nearest first."""
    pages = (each.get("page") for each in artifacts if each["role"] != "result")
    return list(dict.fromkeys(filter(None, pages)))


def steps_of(artifacts: Sequence[Artifact]) -> list[list[Artifact]]:
    """Order artifacts so that each is a step below all that were made from it.

    Each gains its `inputs`, its `users`, and the validation reports on it as `checks`, which are
    no steps of their own.
    """
    linked: dict[str, Artifact] = {
        each["key"]: {"page": None, **each, "inputs": [], "users": [], "checks": []}
        for each in artifacts
    }
    made = {key: each for key, each in linked.items() if each["role"] != "check"}
    for each in linked.values():
        if each["role"] == "check":
            linked[each["upstream"][0]]["checks"].append(each)
            continue
        for source in (made[key] for key in dict.fromkeys(each["upstream"]) if key in made):
            each["inputs"].append(source)
            source["users"].append(each)
    users = {key: [user["key"] for user in each["users"]] for key, each in made.items()}
    depths: dict[str, int] = {}
    for key in TopologicalSorter(users).static_order():
        depths[key] = max((depths[user] + 1 for user in users[key]), default=0)
    steps: list[list[Artifact]] = [[] for _ in set(depths.values())]
    for key, each in made.items():
        steps[depths[key]].append(each)
    return steps
