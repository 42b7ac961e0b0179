"""The simulators. Other packages reach them through `core.registry` alone."""
