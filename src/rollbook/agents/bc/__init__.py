"""Multi-task behaviour cloning, from states or from pixels and language."""
