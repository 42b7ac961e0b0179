"""How HDF5 files are recognised, and what an export to HDF5 needs."""

from pathlib import Path

from rollbook.core.needs import Rate
from rollbook.core.registry import Format
from rollbook.data.formats.hdf5.finding import hdf5_files


def _find_dataset(path: Path) -> Path | None:
    """Accept a file or a folder. RoboTwin's `data/` stands for the folder with its instructions."""
    if not hdf5_files(path):
        return None
    is_robotwin = path.name == "data" and (path.parent / "instructions").is_dir()
    return path.parent if is_robotwin and hdf5_files(path.parent) == hdf5_files(path) else path


FORMAT = Format(
    _find_dataset,
    f"{__package__}.reader:Hdf5Dataset",
    f"{__package__}.export:export_hdf5",
    looks_like="an .hdf5 file or a folder of them",
    takes_fields=True,
    version=2,
    libraries=("h5py",),
    rate=Rate(300, 1e-3, 1000, 0.3, 2.5),
)
