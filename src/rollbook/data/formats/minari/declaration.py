"""How a Minari dataset is recognised, and what it can hold."""

import os
from pathlib import Path

from rollbook.core.needs import Rate
from rollbook.core.registry import Format

DATA_FILE, METADATA_FILE = "main_data.hdf5", "metadata.json"


def _find_folder(path: Path) -> Path | None:
    """Accept the dataset's folder, its `data/`, or the `main_data.hdf5` in that."""
    if path.name == DATA_FILE:
        return path.parent
    for folder in (path, path / "data"):
        has_tables = (folder / METADATA_FILE).is_file() and (folder / "0").is_dir()
        if has_tables or os.path.lexists(folder / DATA_FILE):
            return path
    return None


FORMAT = Format(
    _find_folder,
    f"{__package__}.reader:MinariFolder",
    f"{__package__}.export:export_minari",
    looks_like="a Minari folder with data/metadata.json",
    takes_fields=True,
    version=2,
    libraries=("h5py",),
    rate=Rate(300, 1e-3, 1000, 0.2, 1.3),
    holds_name=True,
    writes_subfolder=True,
    is_for_rewards=True,
)
