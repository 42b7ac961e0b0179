"""The replay stage: validated episodes in, a keyframe replay buffer and its report out."""
