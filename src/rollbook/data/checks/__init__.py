"""The validate stage: the gate between data and whatever reads it."""
