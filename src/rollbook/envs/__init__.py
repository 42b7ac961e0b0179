"""Environments for use outside the pipeline."""
