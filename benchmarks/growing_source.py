"""The cost of 1% more episodes: `python benchmarks/growing_source.py DIR SIZE...`.

A SIZE such as 1000x128 is a LeRobot v3.0 folder of 1,000 episodes with two cameras of 128x128, to
which a recorder adds one session's files. It is validated, exported to RLDS and LeRobot, and
resized into a derived dataset, which is validated and exported to LeRobot. Both get their pages.

One fresh build serves as the baseline and as the reference for the bytes: the project is built on
all episodes, then without the last session and with an empty user's cache, and then with it again.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from record import ROOT, publish, timed

import rollbook
from rollbook.data.formats.mp4 import VideoWriter, video_info

STEPS, JOINTS, FPS, SESSIONS = 60, 7, 20, 100
CAMERAS = ("observation.images.top", "observation.images.wrist")
DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
PARAMS = """\
validate: {accept: [frozen_frames]}  # a camera can come to rest while other joints move
sources:
  lab: {path: ../lab, export: {formats: [rlds, lerobot]}}
datasets:
  small: {from: lab, transforms: [{resize: {size: 64}}], export: {formats: [lerobot]}}
"""


def record_session(root: Path, session: int, count: int, side: int) -> None:
    """Add `count` episodes, in which each camera pans over a smooth pattern as the joints move."""
    rng, place = np.random.default_rng(session), {"chunk_index": 0, "file_index": session}
    y, x = np.mgrid[: 3 * side, : 3 * side, :1][:2]
    scene = (128 + 60 * np.sin(x / rng.uniform(4, 9, 3)) + 60 * np.cos(y / 7)).astype(np.uint8)
    time_in = np.arange(STEPS)[:, None] / STEPS
    joints = np.sin(
        rng.uniform(2, 5, (count, 1, JOINTS)) * time_in + rng.random((count, 1, JOINTS))
    )
    for number, camera in enumerate(CAMERAS):
        path = root / VIDEO.format(video_key=camera, **place)
        video = VideoWriter(path, (side, side), FPS, 26, 2, is_hasty=True)
        for top, left in (side * (1 + joints[..., number : number + 2])).astype(int).reshape(-1, 2):
            video.add_frame(scene[top : top + side, left : left + side])
        video.close()
    numbers, step = session * count + np.arange(count), np.tile(np.arange(STEPS), count)
    rows = {
        "observation.state": list(joints.reshape(-1, JOINTS).astype(np.float32)),
        "action": list(np.gradient(joints, axis=1).reshape(-1, JOINTS).astype(np.float32)),
        "timestamp": (step / FPS).astype(np.float32),
        "frame_index": step,
        "episode_index": numbers.repeat(STEPS),
        "index": numbers.repeat(STEPS) * STEPS + step,
        "task_index": 0 * step,
    }
    start = np.arange(count) * STEPS / FPS
    clip = {"from_timestamp": start, "to_timestamp": start + STEPS / FPS}
    files = {key: [value] * count for key, value in place.items()}
    listed = {
        "episode_index": numbers,
        "tasks": [["look around"]] * count,
        "length": [STEPS] * count,
        "dataset_from_index": numbers * STEPS,
        "dataset_to_index": (numbers + 1) * STEPS,
        **{f"data/{key}": values for key, values in files.items()},
        **{f"videos/{c}/{key}": v for c in CAMERAS for key, v in (files | clip).items()},
    }
    for name, table in {
        DATA.format(**place): rows,
        DATA.replace("data", "meta/episodes").format(**place): listed,
        "meta/tasks.parquet": {"task_index": [0], "task": ["look around"]},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), root / name)
    camera = {"dtype": "video", "shape": [side, side, 3], "info": video_info((side, side), FPS)}
    features = dict.fromkeys(CAMERAS, camera) | {
        key: {"dtype": np.asarray(values).dtype.name, "shape": [np.size(values[0])]}
        for key, values in rows.items()
    }
    total = (session + 1) * count
    info = {"codebase_version": "v3.0", "fps": FPS, "data_path": DATA, "video_path": VIDEO}
    info |= {"total_episodes": total, "total_frames": total * STEPS, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))


def bytes_written() -> int:
    """Count all that this process and its ended children have handed to `write`."""
    lines = Path("/proc/self/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["wchar"])


def run(project: Path, cache: Path) -> dict[str, float]:
    if not project.exists():
        rollbook.init_project(project)
        (project / "params.yaml").write_text(PARAMS)
    command, before = [sys.executable, "-m", "rollbook", "run"], bytes_written()
    environment = os.environ | {"XDG_CACHE_HOME": str(cache.absolute())}
    with (project / "run.log").open("a") as log:
        options = {"cwd": project, "env": environment, "stdout": log, "stderr": log}
        cpu, wall = timed(lambda: subprocess.run(command, check=True, **options))
    mb = (bytes_written() - before) / 1e6
    return {"cpu_seconds": round(cpu, 1), "seconds": round(wall, 1), "mb_written": round(mb, 1)}


def manifests(project: Path) -> dict[Path, bytes]:
    """Read each artifact's manifest, which has the digests of its files."""
    return {f.relative_to(project): f.read_bytes() for f in project.glob("[dr]*/**/manifest-*")}


def hashing_rate() -> float:
    """Give the gigabytes that one core hashes in a second."""
    gigabyte = b"." * 10**9
    return round(1 / timed(lambda: hashlib.sha256(gigabyte))[0], 1)


def measure(folder: Path, episodes: int, side: int) -> dict[str, object]:
    lab, project, cache = (folder / name for name in ("lab", "project", "cache"))
    for session in range(SESSIONS + 1):
        info = (lab / "meta/info.json").read_bytes() if session else b""
        record_session(lab, session, episodes // SESSIONS, side)
    first, fresh = run(project, cache), manifests(project)
    for file in lab.rglob(f"file-{SESSIONS}.*"):
        file.unlink()
    (lab / "meta/info.json").write_bytes(info)
    shutil.rmtree(cache)
    run(project, cache)
    record_session(lab, SESSIONS, episodes // SESSIONS, side)
    again, is_same = run(project, cache), manifests(project) == fresh
    shutil.rmtree(folder)
    shares = {key: round(again[key] / first[key], 3) for key in ("cpu_seconds", "mb_written")}
    return {"first": first, "again": again, "share": shares, "same_bytes": is_same}


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    saved = ROOT / "reports/benchmarks/growing_source.json"  # its other sizes stay
    figures = json.loads(saved.read_text()) if saved.exists() else {}
    figures["gb_hashed_a_second"] = hashing_rate()
    for size in sys.argv[2:]:
        figures[size] = measure(Path(sys.argv[1], size), *map(int, size.split("x")))
        publish("growing_source", figures)
