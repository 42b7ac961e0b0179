"""Any dataset, whatever its format: opening it, its splits, and what is in it."""
