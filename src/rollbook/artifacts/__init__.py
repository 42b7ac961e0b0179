"""Folders that rollbook writes: their manifests, and how they are built aside and swapped in."""
