"""The viewer's pages of one dataset. Only its episodes are served, and never a file."""

import functools
import json
import math
import re
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from werkzeug import Request, Response
from werkzeug.exceptions import NotFound

from rollbook.core.errors import DataError
from rollbook.core.tables import write_csv
from rollbook.data.checks.config import UNWAIVABLE, ValidateConfig
from rollbook.data.fields import DataPath
from rollbook.data.formats.mp4 import write_clip
from rollbook.data.opening import open_damaged
from rollbook.reports.dataset_view import read_for_player, readable_features
from rollbook.reports.episode_view import EPISODE_COLUMNS, checks_in, frames_of, screens_of
from rollbook.reports.findings import COLUMNS, by_episode, grouped, totals
from rollbook.reports.pages import render_template
from rollbook.reports.viewer.survey import BackgroundScan

_VIDEOS_KEPT = 32
_ROWS_AT_ONCE = 50_000


class DatasetSite:
    """Answers the viewer's requests for one dataset.

    `about` has the dataset's `name`, and the `source` and `entry` that begin its params.yaml text.
    """

    def __init__(self, source: DataPath, config: ValidateConfig, about: Mapping[str, str]) -> None:
        self._dataset, self._about, self._reading = open_damaged(source), about, threading.Lock()
        if not len(self._dataset):
            raise DataError(f"{Path(source)} has no episodes")
        self.survey = BackgroundScan(source, config)
        self._video = functools.lru_cache(_VIDEOS_KEPT)(self._encode)

    def __call__(self, request: Request) -> Response:
        """Answer a request."""
        path = request.path
        if found := re.fullmatch(r"/videos/([0-9]{1,9})-([0-9]{1,4})-[^/]*\.mp4", path):
            with self.survey.paused(), self._reading:
                return Response(
                    self._video(self._index(found[1]), int(found[2])), mimetype="video/mp4"
                )
        if found := re.fullmatch(r"/episodes/([0-9]{1,9})", path):
            return _html("episode.html", episode=self._episode(self._index(found[1])))
        pages: dict[str, Callable[[], Response]] = {
            "/": self._home,
            "/index.html": self._home,
            "/progress": lambda: self._progress(
                *(max(request.args.get(k, 0, int), 0) for k in ("since", "checked"))
            ),
            "/validation": self._validation,
            "/episodes.csv": self._episodes_csv,
            "/findings.csv": lambda: _csv(
                [
                    f
                    for group in grouped(self.survey.finished()["findings"])
                    for f in group.findings
                ],
                COLUMNS,
            ),
        }
        if path not in pages:
            raise NotFound
        return pages[path]()

    def _index(self, text: str) -> int:
        if int(text) >= len(self._dataset):
            raise NotFound(f"there is no episode {text}; it has {len(self._dataset)}, from 0")
        return int(text)

    def _home(self) -> Response:
        dataset, episode = self._dataset, self._episode(0)
        with self._reading:
            values = {
                "format": dataset.format,
                "total": len(dataset),
                "features": readable_features(dataset),
            }
        about = {**self._about, "total": len(dataset), "first": 0}
        return _html(
            "viewer.html", name=about["name"], home=False, episode=episode, about=about, **values
        )

    def _episode(self, index: int) -> dict[str, Any]:
        with self.survey.paused(), self._reading:
            findings = self.survey.findings.get(index, ())
            return read_for_player(self._dataset, index, findings, has_all_fields=True)[1]

    def _encode(self, index: int, number: int) -> bytes:
        episode = self._dataset.lazy_episode(index, cameras=())
        if number >= len(screens := screens_of(self._dataset, index, episode)):
            raise NotFound
        frames = frames_of(self._dataset, index, episode, screens[number]["field"])
        with tempfile.TemporaryDirectory() as folder:
            write_clip(file := Path(folder, "clip.mp4"), frames)
            return file.read_bytes()

    def _progress(self, since: int, checked: int) -> Response:
        self.survey.start()
        report, now = self.survey.report, self.survey.checked
        rows = self.survey.rows[since : since + _ROWS_AT_ONCE]
        findings = dict(self.survey.findings)
        failed = [
            k for k, outcome in (report["checks"] if report else {}).items() if outcome == "failed"
        ]
        news = {
            "rows": [{key: _for_json(value) for key, value in row.items()} for row in rows],
            "findings": {
                n: checks_in(own)
                for n, own in findings.items()
                if n is not None and (report or n >= checked)
            },
            "checked": now,
            "isDone": bool(report) and len(rows) < _ROWS_AT_ONCE,
            "isBroken": not set(failed).isdisjoint(UNWAIVABLE),
            "failed": [check for check in failed if check not in UNWAIVABLE],
            "verdict": report
            and "{errors} errors and {warnings} warnings".format(**totals(report["findings"])),
        }
        return Response(json.dumps(news), mimetype="application/json")

    def _validation(self) -> Response:
        report = self.survey.finished()
        return _html(
            "validation.html", validation=report, groups=grouped(report["findings"]), shown=None
        )

    def _episodes_csv(self) -> Response:
        findings = by_episode(self.survey.finished()["findings"])
        rows = [row | {"findings": checks_in(findings[row["episode"]])} for row in self.survey.rows]
        return _csv(rows, EPISODE_COLUMNS)


def _for_json(value: Any) -> Any:
    """Turn into text a number that JSON or JavaScript cannot hold."""
    is_beyond = (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, int) and abs(value) > 2**53
    )
    return str(value) if is_beyond else value


def _html(template: str, **values: Any) -> Response:
    return Response(render_template(template, **values), mimetype="text/html")


def _csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        write_csv(file := Path(folder, "table.csv"), rows, columns)
        return Response(file.read_bytes(), mimetype="text/csv")
