"""Atari games as Gymnasium environments."""

from rollbook.core.registry import resolve

make_env = resolve("rollbook.suites.atari.environment:make_env")
