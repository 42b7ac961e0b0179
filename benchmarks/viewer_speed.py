"""Seconds from `rollbook view` to the first picture, with 10,000 episodes in each format."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from many_episodes import FORMATS, episodes
from playwright.sync_api import Browser, sync_playwright
from record import publish

import rollbook


def seconds_to_picture(browser: Browser, path: Path) -> float:
    page, start = browser.new_page(), time.perf_counter()
    command = [sys.executable, "-m", "rollbook", "view", path, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as viewer:
        try:
            page.goto(json.loads(viewer.stdout.readline())["url"])
            page.wait_for_function("() => document.querySelector('video').readyState >= 2")
            return round(time.perf_counter() - start, 1)
        finally:
            page.close()
            viewer.terminate()


if __name__ == "__main__":
    figures = {}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for format in FORMATS:
            rollbook.write_dataset(episodes(10_000), path := Path(folder, format), format, fps=10)
            figures[format] = seconds_to_picture(
                chromium, path / format if format == "rlds" else path
            )
    publish("viewer_speed", figures)
