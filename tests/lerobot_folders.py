"""Write small LeRobot folders as LeRobot lays them out, without rollbook's own writer."""

import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FPS = 10
CAMERA = "observation.images.top"
PATHS = {
    "v2.1": {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/"
        "episode_{episode_index:06d}.mp4",
    },
    "v3.0": {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
}


def picture(episode, step):
    """Red tells the episode and green the step. The blue stripes keep it from being blank."""
    frame = np.empty((16, 16, 3), np.uint8)
    frame[...] = 30 + 30 * episode, (20 + 10 * step) % 256, 100
    frame[:, :8, 2] = 160
    return frame


def shown(frames):
    """Give the episode and step of each `picture`."""
    means = np.mean(frames, axis=(1, 2))
    return [(round((red - 30) / 30), round((green - 20) / 10)) for red, green, _ in means]


def write_video(
    path, frames, *, fps=FPS, codec="libx264", given="rgb24", stored="yuv444p", **options
):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options or {"crf": "5"})
        (stream.height, stream.width), stream.pix_fmt = frames[0].shape[:2], stored
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=given)))
        container.mux(stream.encode())


def write_folder(
    root, version="v3.0", *, steps=None, recorded=8, tasks=None, columns=None, features=None, **info
):
    """Write episodes of `recorded` pictures each. In v3.0, a table holds two episodes.

    `steps` has, by `episode_index`, the steps whose rows are there. `columns(episode, steps)` gives
    further columns or other values, and `features` describes them.
    """
    steps = steps or dict.fromkeys(range(3), range(recorded))
    entries, tables, videos, total = [], {}, {}, 0
    for place, (number, kept) in enumerate(steps.items()):
        kept, rng = np.array(kept), np.random.default_rng(number)
        table = {
            "observation.state": list(rng.random((recorded, 2), np.float32)[kept]),
            "action": list(rng.random((recorded, 2), np.float32)[kept]),
            "timestamp": (kept / FPS).astype(np.float32),
            "frame_index": np.arange(len(kept)),
            "episode_index": np.full(len(kept), number),
            "index": total + np.arange(len(kept)),
            "task_index": np.full(len(kept), number),
        } | (columns(number, kept) if columns else {})
        entry = {"episode_index": number, "tasks": [f"task {number}"], "length": len(kept)}
        names = {"episode_chunk": 0, "episode_index": number, "chunk_index": 0}
        data = root / PATHS[version]["data_path"].format(**names, file_index=place // 2)
        video = root / PATHS[version]["video_path"].format(**names, file_index=0, video_key=CAMERA)
        if version == "v3.0":
            start = place * recorded / FPS
            clip = {"chunk_index": 0, "file_index": 0, "from_timestamp": start}
            clip["to_timestamp"] = start + len(kept) / FPS
            entry |= {"data/chunk_index": 0, "data/file_index": place // 2}
            entry |= {"dataset_from_index": total, "dataset_to_index": total + len(kept)}
            entry |= {f"videos/{CAMERA}/{key}": value for key, value in clip.items()}
        tables.setdefault(data, []).append(pa.table(table))
        videos.setdefault(video, []).extend(picture(number, step) for step in range(recorded))
        entries.append(entry)
        total += len(kept)
    for path, parts in tables.items():
        _write_table(path, pa.concat_tables(parts))
    for path, frames in videos.items():
        write_video(path, frames)
    tasks = tasks or {number: f"task {number}" for number in steps}
    task_rows = [{"task_index": index, "task": text} for index, text in tasks.items()]
    for name, rows in {"episodes": entries, "tasks": task_rows}.items():
        if version == "v3.0":
            file = "episodes/chunk-000/file-000" if name == "episodes" else name
            _write_table(root / f"meta/{file}.parquet", pa.Table.from_pylist(rows))
        else:
            (root / "meta").mkdir(exist_ok=True)
            (root / f"meta/{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    counters = ("frame_index", "episode_index", "index", "task_index")
    stated = {
        CAMERA: {"dtype": "video", "shape": [16, 16, 3], "info": {"video.codec": "h264"}},
        **{key: {"dtype": "float32", "shape": [2]} for key in ("observation.state", "action")},
        "timestamp": {"dtype": "float32", "shape": [1]},
        **{key: {"dtype": "int64", "shape": [1]} for key in counters},
    }
    usual = {"codebase_version": version, "fps": FPS, "chunks_size": 1000, **PATHS[version]}
    usual |= {"total_episodes": len(steps), "total_frames": total}
    usual |= {"features": stated | (features or {})}
    (root / "meta/info.json").write_text(json.dumps(usual | info))
    return root


def change_list(root, key, values):
    """Replace a column of a v3.0 folder's list of episodes."""
    file = root / "meta/episodes/chunk-000/file-000.parquet"
    pq.write_table(pa.table(pq.read_table(file).to_pydict() | {key: values}), file)


def _write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)
