"""The evaluate stage: closed-loop scores for any policy."""
