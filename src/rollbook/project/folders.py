"""Where a project's artifacts lie."""

from pathlib import Path

DATA = Path("data")
SCRATCH = DATA / ".staging"  # outside every DVC output
PARTS = DATA / ".parts"  # likewise
REPORTS = Path("reports")
SUMMARY = REPORTS / "summary"
LIVE = REPORTS / "live"  # the page of running trainings, until the report takes its place
TENSORBOARD = Path("logs/tensorboard")
# `reports/` also holds tracked files and cannot be swapped in whole, so these are copied out.
PUBLISHED = {
    REPORTS / "metrics.json": SUMMARY / "metrics.json",
    REPORTS / "index.html": SUMMARY / "index.html.in",
}

# The Snakemake targets and DVC stages, by the folders that their artifacts lie in.
TARGETS = {
    "datasets": (DATA / "episodes", DATA / "datasets", DATA / "validation"),
    "exports": tuple(
        DATA / name for name in ("replay", "rlds", "lerobot", "zarr", "exports", "results")
    ),
    "agents": (DATA / "models", DATA / "evaluations", DATA / "recordings"),
    "reports": (REPORTS / "pages", SUMMARY),
}
