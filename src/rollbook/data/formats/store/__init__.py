"""The zarr store: one group a task."""
