"""The built-in suites of tasks."""

from rollbook.suites.atari import tasks as atari
from rollbook.suites.libero import tasks as libero
from rollbook.suites.metaworld import tasks as metaworld
from rollbook.suites.robosuite import tasks as robosuite


def register() -> None:
    """Add their tasks, without importing any simulator."""
    metaworld.register()
    atari.register()
    libero.register()  # first, since its files are robosuite's too
    robosuite.register()
