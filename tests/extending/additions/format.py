"""A format, in one file."""

import json

import numpy as np

import rollbook


def write(episodes, out):
    rows = [[each.observations["state"].tolist(), each.action.tolist()] for each in episodes]
    (out / "episodes.walk").write_text(json.dumps(rows))


def read(folder):
    rows = json.loads((folder / "episodes.walk").read_text())
    return [rollbook.Episode({"state": np.float32(s)}, np.float32(a)) for s, a in rows]


rollbook.register_format("walk", lambda path: (path / "episodes.walk").exists(), read, write)
