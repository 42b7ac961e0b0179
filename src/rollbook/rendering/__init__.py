"""The render stage: stored episodes in, the same episodes with camera frames out."""
