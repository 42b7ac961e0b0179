"""The store: rollbook's own zarr layout, with the episodes of one task."""
