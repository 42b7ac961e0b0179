"""Peak memory of each command on an episode of 1,000 and 10,000 steps, with two 640x480 cameras.

Each figure comes from a process of its own. The source is a LeRobot folder with videos.
Other lengths may be given as arguments; then nothing is saved.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from record import publish

STEPS = (1000, 10_000)
HEIGHT, WIDTH, FPS = 480, 640, 30
FORMATS = ("lerobot", "rlds", "zarr", "hdf5", "minari")
ROLLBOOK = (sys.executable, "-m", "rollbook")


def make(out: str, steps: str) -> None:
    """Write an episode in which a square follows the robot's state over a smooth background."""
    import numpy as np

    import rollbook
    from rollbook.core.lazy import lazy_rows

    phases = np.arange(int(steps))[:, None] / (23, 37)
    state = np.sin(phases).astype(np.float32)
    down, across = np.indices((HEIGHT, WIDTH))
    ground = np.stack([down // 2, across // 3, (down + across) // 5], axis=-1).astype(np.uint8)

    def camera(colour: int) -> np.ndarray:
        def draw(start: int, stop: int) -> np.ndarray:
            frames = np.repeat(ground[None], stop - start, axis=0)
            for frame, (y, x) in zip(
                frames, (200 + 190 * state[start:stop]).astype(int), strict=True
            ):
                frame[y : y + 60, x : x + 60] = colour
            return frames

        return lazy_rows(draw, (len(state), HEIGHT, WIDTH, 3), np.uint8)

    cameras = {"front": camera(255), "side": camera(0)}
    episode = rollbook.Episode({"state": state}, np.cos(phases).astype(np.float32), cameras)
    rollbook.write_dataset([episode], out, "lerobot", fps=FPS)


def transform(source: str, out: str) -> None:
    """Run the stage behind `datasets:` with the transforms that touch pictures."""
    from rollbook.data.transforms.derive import derive
    from rollbook.data.transforms.selection import Selection

    transforms = [("trim_idle", {}), ("resample", {"fps": 15, "actions": "nearest"})]
    transforms.append(("resize", {"size": [240, 320]}))
    Path(out).mkdir()
    derive(Path(out), source, names=["long"], transforms=transforms, selection=Selection())


def finish(process: subprocess.Popen[bytes]) -> tuple[int, int]:
    """Wait for a process, and give its exit status and its peak memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, round(usage.ru_maxrss * 1024 / 1e6)


def peak_of(*command: str | Path) -> int:
    status, peak = finish(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed")
    return peak


def peak_of_viewer(source: Path) -> int:
    """Fetch the episode's page, its videos and the validation report, as a browser would."""
    command = [*ROLLBOOK, "view", source, "--port", "0", "--json"]
    viewer = subprocess.Popen(command, stdout=subprocess.PIPE)
    try:
        address = urllib.parse.urlsplit(json.loads(viewer.stdout.readline())["url"])
        browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        page = browser.open(address.geturl())
        videos = set(re.findall(r"videos/[\w-]+\.mp4", page.read().decode()))
        if len(videos) != 2:
            raise SystemExit(f"the viewer's page has the videos {videos}")
        for path in (*sorted(videos), "validation"):
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                shutil.copyfileobj(browser.open(urllib.parse.urljoin(page.url, path)), nowhere)
    finally:
        os.kill(viewer.pid, signal.SIGTERM)
    return finish(viewer)[1]


def measure(steps: int, folder: Path) -> dict[str, int]:
    source, out, peaks = folder / "source", folder / "out", {}

    def note(name: str, peak: int) -> None:
        peaks[name] = peak
        print(f"{steps} steps, {name}: {peak} MB", file=sys.stderr)

    peak_of(sys.executable, __file__, "make", source, str(steps))
    note("validate", peak_of(*ROLLBOOK, "validate", source))
    for command in ("repair", "report"):
        note(command, peak_of(*ROLLBOOK, command, source, "--out", out))
        shutil.rmtree(out)
    note("transforms", peak_of(sys.executable, __file__, "transform", source, out))
    shutil.rmtree(out)
    note("viewer", peak_of_viewer(source))
    for format in FORMATS:
        # Another quality makes the LeRobot export encode its videos anew; `repair` copies them.
        options = ["--format", format, *(["--video-crf", "23"] if format == "lerobot" else [])]
        note(f"export {format}", peak_of(*ROLLBOOK, "export", source, *options, "--out", out))
        shutil.rmtree(out)
    return peaks


def main(lengths: tuple[int, ...]) -> None:
    runs = []
    for steps in lengths:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(measure(steps, Path(folder)))
    if lengths == STEPS:
        short, long = runs
        figures = {
            name: {"mb": [short[name], long[name]], "ratio": round(long[name] / short[name], 2)}
            for name in short
        }
        publish("long_episodes", {"steps": STEPS, **figures})


if __name__ == "__main__":
    if sys.argv[1:2] == ["make"]:
        make(*sys.argv[2:])
    elif sys.argv[1:2] == ["transform"]:
        transform(*sys.argv[2:])
    else:
        main(tuple(map(int, sys.argv[1:])) or STEPS)
