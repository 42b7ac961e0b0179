"""The stages, one class each, and the jobs that run them."""
