"""The viewer's pages of one dataset. Only its episodes are served, and never a file."""

import functools
import json
import math
import re
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, StrictInt, ValidationError
from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest, MethodNotAllowed, NotFound

from rollbook.core.dataset import Dataset
from rollbook.core.errors import DataError, UsageError
from rollbook.core.identity import identity_of
from rollbook.core.names import plain_name
from rollbook.core.tables import write_csv
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import DataPath
from rollbook.data.formats.mp4 import write_clip
from rollbook.data.marks import MAX_NOTE, Mark, read_marks, save_mark
from rollbook.reports.dataset_view import read_for_player, readable_features
from rollbook.reports.episode_view import EPISODE_COLUMNS, checks_in, frames_of, screens_of
from rollbook.reports.findings import COLUMNS, by_episode, grouped, totals
from rollbook.reports.pages import render_template
from rollbook.reports.traces import partners_in
from rollbook.reports.viewer.entry import EntryNames, entry_for
from rollbook.reports.viewer.scan import BackgroundScan

_VIDEOS_KEPT = 32
_ROWS_AT_ONCE = 50_000


class Viewed(NamedTuple):
    """The dataset that the viewer shows, and how it stands to the user's project."""

    source: DataPath
    dataset: Dataset  # opened from there
    name: str
    names: EntryNames
    marks: Path
    inputs: Sequence[DataPath] = ()  # the datasets that `source` joins, for a pattern


class _Marking(BaseModel):
    episode: StrictInt
    mark: str | None = None  # None: as it is
    note: str | None = None


class _Choice(BaseModel):
    episodes: list[StrictInt]


class DatasetSite:
    """Answers the viewer's requests for one dataset."""

    def __init__(self, viewed: Viewed, config: ValidateConfig) -> None:
        self._viewed, self._config, self._reading = viewed, config, threading.Lock()
        self._dataset = viewed.dataset
        if not len(self._dataset):
            raise DataError(f"{Path(viewed.source)} has no episodes")
        self._partners = partners_in(self._dataset)
        self.survey = BackgroundScan(viewed.source, config, viewed.inputs)
        self._video = functools.lru_cache(_VIDEOS_KEPT)(self._encode)

    def __call__(self, request: Request) -> Response:
        """Answer a request."""
        if request.method == "POST":
            return self._answer_post(request)
        path = request.path
        if found := re.fullmatch(r"/videos/([0-9]{1,9})-([0-9]{1,4})-[^/]*\.mp4", path):
            with self.survey.paused(), self._reading:
                video = self._video(self._index(int(found[1])), int(found[2]))
            return Response(video, mimetype="video/mp4")
        if found := re.fullmatch(r"/episodes/([0-9]{1,9})", path):
            return _html("episode.html", episode=self._episode(self._index(int(found[1]))))
        pages: dict[str, Callable[[Request], Response]] = {
            "/": self._home,
            "/index.html": self._home,
            "/progress": self._progress,
            "/measures": lambda _: _json(self.survey.measures),
            "/marks": lambda _: _json(read_marks(self._viewed.marks)),
            "/validation": self._validation,
            "/episodes.csv": self._episodes_csv,
            "/findings.csv": self._findings_csv,
        }
        if path not in pages:
            raise NotFound
        return pages[path](request)

    def _answer_post(self, request: Request) -> Response:
        try:
            if request.path == "/marks":
                return self._mark(_Marking.model_validate_json(request.get_data()))
            if request.path == "/entry":
                return self._entry(_Choice.model_validate_json(request.get_data()))
        except ValidationError as error:
            raise BadRequest(error.errors()[0]["msg"]) from None
        raise MethodNotAllowed

    def _index(self, number: int) -> int:
        if not 0 <= number < len(self._dataset):
            raise NotFound(f"There is no episode {number}; it has {len(self._dataset)}, from 0.")
        return number

    def _home(self, request: Request) -> Response:
        dataset, first = self._dataset, request.args.get("episode", 0, int)
        first = first if 0 <= first < len(dataset) else 0
        episode = self._episode(first)
        with self._reading:
            features = readable_features(dataset)
        about = {"total": len(dataset), "first": first, "selection": self._viewed.names.dataset}
        return _html(
            "viewer.html",
            name=self._viewed.name,
            format=dataset.format,
            features=features,
            episode=episode,
            about=about,
            marks_file=self._viewed.marks,
            longest_note=MAX_NOTE,
            is_in_project=not self._viewed.names.source_keys,
            home=False,
        )

    def _episode(self, index: int) -> dict[str, Any]:
        with self.survey.paused(), self._reading:
            findings = self.survey.findings.get(index, ())
            return read_for_player(
                self._dataset, index, findings, self._partners, has_all_fields=True
            )[1]

    def _encode(self, index: int, number: int) -> bytes:
        episode = self._dataset.lazy_episode(index, cameras=())
        if number >= len(screens := screens_of(self._dataset, index, episode)):
            raise NotFound
        frames = frames_of(self._dataset, index, episode, screens[number]["field"])
        with tempfile.TemporaryDirectory() as folder:
            write_clip(file := Path(folder, "clip.mp4"), frames)
            return file.read_bytes()

    def _progress(self, request: Request) -> Response:
        """Give the rows from `since` on, and what was found in the episodes from `checked` on."""
        since, checked = (max(request.args.get(key, 0, int), 0) for key in ("since", "checked"))
        (survey := self.survey).start()
        has_ended, report, now = survey.has_ended, survey.report, survey.checked
        is_measured, rows = bool(survey.measures), survey.rows[since : since + _ROWS_AT_ONCE]
        findings = {} if "done" in request.args else dict(survey.findings)
        marks = self._viewed.marks
        return _json(
            {
                "rows": [{key: _for_json(value) for key, value in row.items()} for row in rows],
                "findings": {
                    n: checks_in(own)
                    for n, own in findings.items()
                    if n is not None and (report or n >= checked)
                },
                "checked": now,
                "isMeasured": is_measured and len(rows) < _ROWS_AT_ONCE,
                "isDone": has_ended and len(rows) < _ROWS_AT_ONCE,
                "totals": report and totals(report["findings"]),
                "marksVersion": str(marks.stat().st_mtime_ns) if marks.exists() else "",
            }
        )

    def _mark(self, marking: _Marking) -> Response:
        with self.survey.paused(), self._reading:
            episode = self._dataset.episode_without_images(self._index(marking.episode))
            identity = identity_of(episode)
        place = {"dataset": self._viewed.name, "episode": str(marking.episode)}
        save_mark(self._viewed.marks, identity, marking.model_dump(exclude_none=True) | place)
        return _json(read_marks(self._viewed.marks))

    def _entry(self, choice: _Choice) -> Response:
        if self.survey.report is None:
            raise UsageError("The entry appears once every episode is checked.")
        findings, failed = self.survey.report["findings"], self.survey.failed
        return _json(entry_for(choice.episodes, self._viewed.names, self._config, findings, failed))

    def _validation(self, _: Request) -> Response:
        report = self.survey.finished()
        groups = grouped(report["findings"])
        return _html("validation.html", validation=report, groups=groups, shown=None)

    def _episodes_csv(self, _: Request) -> Response:
        findings = by_episode(self.survey.finished()["findings"])
        marks, rows = read_marks(self._viewed.marks), []
        for row, measures in zip(
            self.survey.rows, self.survey.measures or repeat({}), strict=False
        ):
            mark = marks.get(row["identity"], Mark())._asdict()
            rows.append(row | measures | mark | {"findings": checks_in(findings[row["episode"]])})
        return self._csv("episodes", rows, (*EPISODE_COLUMNS, *Mark._fields, "identity"))

    def _findings_csv(self, _: Request) -> Response:
        groups = grouped(self.survey.finished()["findings"])
        return self._csv("findings", [each for group in groups for each in group.findings], COLUMNS)

    def _csv(
        self, kind: str, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]
    ) -> Response:
        with tempfile.TemporaryDirectory() as folder:
            write_csv(file := Path(folder, "table.csv"), rows, columns)
            response = Response(file.read_bytes(), mimetype="text/csv")
        name = f"{plain_name(self._viewed.name)}-{kind}.csv"
        response.headers.set("Content-Disposition", "attachment", filename=name)
        return response


def _for_json(value: Any) -> Any:
    """Turn into text a number that JSON or JavaScript cannot hold."""
    is_beyond = (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, int) and abs(value) > 2**53
    )
    return str(value) if is_beyond else value


def _json(document: object) -> Response:
    return Response(json.dumps(document), mimetype="application/json")


def _html(template: str, **values: Any) -> Response:
    return Response(render_template(template, **values), mimetype="text/html")
