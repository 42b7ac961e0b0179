"""Atari games, with the usual preprocessing."""
