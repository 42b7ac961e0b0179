"""Batches of windows for PyTorch."""
