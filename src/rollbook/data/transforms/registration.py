"""The built-in transforms."""

from rollbook.core.registry import register_transform

_BY_MODULE = {
    "rows": ("trim_idle", "resample"),
    "fields": ("resize", "drop", "rename", "relabel", "relative_actions"),
}
CHANGE_ACTIONS = frozenset({"relative_actions", "resample"})
KEEP_NUMBERS = frozenset({"resize", "relabel", "rename", "drop"})


def register() -> None:
    """Add them, to be imported when they are used."""
    for module, names in _BY_MODULE.items():
        for name in names:
            register_transform(name, f"rollbook.data.transforms.{module}:{name}")
