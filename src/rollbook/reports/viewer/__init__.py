"""Look at any episode of a dataset in the browser."""
