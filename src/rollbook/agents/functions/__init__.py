"""Agents that a user registers as two functions, `train` and `load`."""
