"""The versions of the simulators that a plan is made for."""

import os
from importlib import metadata

from rollbook.core.errors import MissingPartError

# Under --use-conda a job plans again in another environment, and must find the same keys. So it is
# told, as `NAME=VERSION,...`, what the run itself found installed. An empty version is none.
PLANNED_WITH = "ROLLBOOK_PLANNED_WITH"


def installed_version(package: str) -> str | None:
    """Give the version of a distribution, if it is installed."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def planned_version(package: str) -> str | None:
    """Give the version that is installed where the run was started."""
    told = dict(pair.partition("=")[::2] for pair in os.environ.get(PLANNED_WITH, "").split(","))
    return (told[package] if package in told else installed_version(package)) or None


def require_version(package: str, wanted: str) -> None:
    """Refuse to go on with any other version than the one that a job was planned for."""
    if (found := installed_version(package)) is None:
        raise MissingPartError.of(package)
    if found != wanted:
        raise MissingPartError(
            f"this data needs {package} {wanted}, and {found} is installed; `pip install "
            f"{package}=={wanted}`, or in a project let `rollbook run --use-conda` give the data "
            "an environment of its own"
        )
