"""Snakemake's `--logger rollbook`, through which `rollbook run` shows its jobs.

Snakemake finds a plugin by the name of its package, and imports each at every start. So this one
imports rollbook only once it is chosen.
"""

from logging import LogRecord

from snakemake_interface_logger_plugins.base import LogHandlerBase


class LogHandler(LogHandlerBase):
    """Takes the place of Snakemake's own output on stderr. Its log file stays as it is."""

    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def __post_init__(self) -> None:
        from rollbook.project.display import RunDisplay

        self._display = RunDisplay(self.format)

    def emit(self, record: LogRecord) -> None:
        """Show one of Snakemake's events."""
        self._display.handle(record)

    def close(self) -> None:
        """End the display."""
        self._display.close()
        super().close()
