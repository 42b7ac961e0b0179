"""Datasets derived from others, an episode at a time."""
