"""Selections: derived datasets that hold no episodes of their own."""
