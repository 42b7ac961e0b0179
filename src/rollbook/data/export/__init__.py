"""The export stage: a validated store in, an outside format out."""
