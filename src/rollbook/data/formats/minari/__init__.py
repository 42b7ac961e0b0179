"""Minari's datasets for offline reinforcement learning."""
