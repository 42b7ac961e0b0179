"""The built-in transforms."""

from collections.abc import Iterable

from rollbook.core.registry import register_transform

_BY_MODULE = {
    "rows": ("trim_idle", "resample"),
    "fields": ("resize", "drop", "rename", "relabel", "relative_actions"),
    "spoil": ("spoil",),
}
CHANGE_ACTIONS = frozenset({"relative_actions", "resample"})
KEEP_NUMBERS = frozenset({"resize", "relabel", "rename", "drop"})  # they change no vector's values


def only_relabel(transforms: Iterable[tuple[str, object]]) -> bool:
    """Tell whether transforms, each a name with options, change nothing but instructions."""
    return all(name == "relabel" for name, _ in transforms)


def register() -> None:
    """Register them by `module:name`, so that each is imported only when it is used."""
    for module, names in _BY_MODULE.items():
        for name in names:
            register_transform(name, f"rollbook.data.transforms.{module}:{name}")
