"""Multi-task behaviour cloning from states."""
