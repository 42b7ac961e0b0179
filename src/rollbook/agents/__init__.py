"""The train stage: learning algorithms and their checkpoints."""
