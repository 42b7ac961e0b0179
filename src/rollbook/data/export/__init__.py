"""The export stage: validated datasets in, one dataset in any format out."""
