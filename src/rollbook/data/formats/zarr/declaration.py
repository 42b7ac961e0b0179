"""How a zarr buffer is recognised, and what it can hold."""

from pathlib import Path

from rollbook.core.needs import Rate
from rollbook.core.registry import Format


def _is_zarr(path: Path) -> bool:
    signs = (".zgroup", ".zattrs", "zarr.json", "meta/episode_ends")
    is_zip = path.is_file() and path.suffix.lower() == ".zip"
    return is_zip or any((path / name).exists() for name in signs)


FORMAT = Format(
    _is_zarr,
    f"{__package__}.reader:Buffer",
    f"{__package__}.export:export_zarr",
    looks_like="a zarr folder or zip file with meta/episode_ends",
    takes_fields=True,
    version=3,
    libraries=("numpy", "zarr", "numcodecs"),
    rate=Rate(300, 1e-3, 160, 0.05, 0.8),
    folder="zarr/{name}.zarr",
)
