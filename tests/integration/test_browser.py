"""The pages in Chromium, opened with the network off, and the viewer there and in Firefox."""

import json
import re
import shutil
import socket
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from marionette_driver import Wait
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect, sync_playwright

import rollbook
from rollbook.core.tables import read_csv
from rollbook.project.building import build_artifact
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.snakemake import Workflow
from tests.folders import array
from tests.reports.viewing import viewer

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="alert(1)"></q><script>alert(2)</script> & {{ 7 * 7 }}'
PARAMS = """
tasks: [handle-press-v3, reach-v3]
collect: {episodes: 2, instructions: {file: words.json}}
overrides: {reach-v3: {collect: {episodes: 10}}}
render: {size: [33, 47]}
report: {episodes: 1}
agents: {bc: {steps: 200, width: 32, seeds: [0, 1], evaluate: {episodes: 2}}}
"""
PAGES = ["index.html", "pages/tasks/reach-v3/index.html", "pages/agents/bc/index.html"]
ALL_IN_SIGHT = """() => [document.documentElement, ...document.querySelectorAll(".scroll")]
  .every(each => each.scrollWidth <= each.clientWidth)"""
STEPS = "videos => videos.map(video => Math.floor(video.currentTime * 20))"
PLAY = """async video => {
  await video.play();
  while (video.currentTime === 0) await new Promise(requestAnimationFrame);
  return video.videoWidth;
}"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """A project's `reports/`, moved away from its data."""
    root = tmp_path_factory.mktemp("project")
    words = [{"env": task, "description": MARKUP} for task in ("handle-press-v3", "reach-v3")]
    (root / "words.json").write_text(json.dumps(words))
    (root / "params.yaml").write_text(PARAMS)
    with chdir(root):
        workflow = Workflow(Path("params.yaml"))
        for job in workflow.plan.jobs.values():
            build_artifact(workflow.plan, job.artifact.manifest, workers=1)
    return (root / "reports").rename(tmp_path_factory.mktemp("sent") / "my reports")


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install Chromium; `.ci/run` does"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    faults, contexts = [], []

    def visit(path, **options):
        url, own = (
            (path, path.partition("?")[0]) if isinstance(path, str) else (path.as_uri(), "file:")
        )
        contexts.append(browser.new_context(offline=own == "file:", **options))
        page = contexts[-1].new_page()
        page.on("console", lambda line: faults.append(line.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith((own, "data:")) or faults.append(r.url))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_a_phone_in_light_and_dark(reports, visit, name):
    colours = []
    for scheme in ("light", "dark"):
        page = visit(reports / name, color_scheme=scheme, viewport={"width": 390, "height": 700})
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        page.wait_for_function(ALL_IN_SIGHT)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours[0] == "rgb(255, 255, 255)" != colours[1]


@pytest.mark.parametrize("name", PAGES)
def test_every_link_leads_somewhere(reports, visit, name):
    page = visit(reports / name)
    for href in page.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))"):
        file, _, anchor = href.partition("#")
        target = (reports / name).parent / file if file else reports / name
        assert f'id="{anchor}"' in target.read_text() if anchor else target.is_file(), href


@pytest.mark.parametrize(("name", "width"), [(PAGES[1], 48), (PAGES[2], 256)])
def test_videos_play(reports, visit, name, width):
    videos = visit(reports / name).locator("video").all()
    assert len(videos) >= 2
    assert {video.evaluate(PLAY) for video in videos} == {width}


def test_markup_in_an_instruction_shows_as_text(reports, visit):
    page = visit(reports / PAGES[1])
    assert page.locator("q").first.text_content() == MARKUP
    assert page.locator("img").count() == 0


def test_a_heading_sorts_by_value(reports, visit):
    page = visit(reports / "index.html")
    for expected in (["2", "10"], ["10", "2"]):
        page.locator("#tasks th", has_text="Episodes").click()
        assert page.locator("#tasks td:nth-child(2)").all_inner_texts() == expected


def test_a_score_opens_the_parameters_behind_it(reports, visit):
    page = visit(reports / "index.html")
    score = json.loads((reports / "metrics.json").read_text())["agents"]["bc"]["success"]
    page.locator("#agents").get_by_role("link", name=f"{score:.1%}").click()
    page.wait_for_url("**/agents/bc/*")
    entry = page.locator("details[open]")
    assert "data/evaluations/bc/seed-0" in entry.inner_text()
    for _ in range(2):  # the second time, the address does not change
        entry.first.get_by_role("link", name="train bc seed-0").click()
        expect(
            model := page.locator("details[open]", has_text="data/models/bc/seed-0")
        ).to_contain_text("collect reach-v3")
        model.locator("summary").click()


def test_the_csv_beside_a_table_has_its_rows_and_columns(reports, visit):
    for name, table, file in [
        (PAGES[0], "#agents", "summary/agents.csv"),
        (PAGES[0], "#tasks", "summary/tasks.csv"),
        (PAGES[1], "#all-episodes table", "pages/tasks/reach-v3/episodes.csv"),
    ]:
        page, rows = visit(reports / name), read_csv(reports / file)
        assert page.locator(f"{table} tbody tr").count() == len(rows)
        # Some cells show two values, such as both ends of an interval.
        pairs = len(rows[0].keys() & {"ci_low", "evaluation", "shortest", "errors"})
        assert page.locator(f"{table} th").count() == len(rows[0]) - pairs


def test_an_evaluations_video_has_every_step(reports, visit):
    player = visit(reports / PAGES[2]).locator(".player").first
    steps = int(re.search(r"(\d+) steps", player.locator("figcaption").inner_text())[1])
    player.locator("video").evaluate(PLAY)
    assert round(player.locator("video").evaluate("video => video.duration * 20")) == steps + 1


def test_the_cameras_the_step_and_the_cursor_move_together(reports, visit):
    page = visit(reports / PAGES[1], viewport={"width": 1280, "height": 720})
    player, plot = page.locator("#episode-0"), page.locator("#episode-0 .plot").first
    last, videos = int(player.locator(".last").inner_text()), player.locator("video")

    def assert_at(step):
        expect(player.locator(".controls output")).to_have_text(str(step))
        assert videos.evaluate_all(STEPS) == [step, step]
        box, cursor = plot.bounding_box(), plot.locator(".cursor").bounding_box()
        assert cursor["x"] + 1 == pytest.approx(box["x"] + box["width"] * step / last, abs=1)
        expect(videos.first).to_be_in_viewport(ratio=0.9)

    plot.click(position={"x": plot.bounding_box()["width"] * 20 / last, "y": 9})
    assert_at(20)
    assert videos.first.bounding_box()["width"] > 350
    for key, step in [("ArrowRight", 21), ("Shift+ArrowLeft", 11), ("End", last), ("Home", 0)]:
        page.keyboard.press(key)
        assert_at(step)
    (keyframe := player.locator("button[data-step]").first).click()
    assert_at(int(keyframe.inner_text()))
    player.get_by_label("Speed").select_option("4")
    player.get_by_label("Play").click()
    assert videos.first.evaluate("video => video.playbackRate") == 4
    assert_at(last)


def test_a_finding_leads_to_its_step_in_the_video(dataset_copy, tmp_path, visit):
    array(dataset_copy, "data/action")[7, 0] *= 0.5
    rollbook.report(dataset_copy, tmp_path / "page")
    page = visit(tmp_path / "page/index.html", viewport={"width": 390, "height": 800})
    page.wait_for_function(ALL_IN_SIGHT)
    page.locator(".checks").get_by_role("link", name="resimulation").click()
    assert page.locator("#check-resimulation .prose").bounding_box()["width"] > 300
    page.locator("#findings").get_by_role("link", name="7").click()
    expect(page.locator("#episode-0 video").first).to_be_in_viewport(ratio=0.9)
    assert page.locator("#episode-0 video").evaluate_all(STEPS) == [7, 7]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """The viewer of 120 episodes, in each picture of which the grey is ten times the step."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("viewed") / "my data"

    def episode(number):
        steps = 10 + number % 7
        frames = (
            np.zeros((steps, 32, 32, 3), np.uint8)
            + 10 * np.arange(steps, dtype=np.uint8)[:, None, None, None]
        )
        frames[:, :4] = 255
        action = rng.random((steps, 2), np.float32)
        action[5, 1] = np.nan if number == 111 else 0
        words = MARKUP if number == 3 else f"task {number % 2}"
        return rollbook.Episode(
            {"state": rng.random((steps, 3))},
            action,
            {"top": frames},
            instruction=words,
            success=number % 3 > 0,
        )

    rollbook.write_dataset(map(episode, range(120)), path)
    with viewer(path) as url:
        yield url


def test_the_viewer_sorts_filters_and_leads_to_a_finding(many, visit):
    page = visit(many, viewport={"width": 390, "height": 800})
    expect(page.locator("#progress")).to_have_text(
        "Validation: 1 errors and 0 warnings.", timeout=60_000
    )
    numbers = page.locator("#episodes tbody a")
    page.get_by_label("Steps from").fill("16")
    page.locator("select[name=success]").select_option("no")
    expect(numbers).to_have_text(["6", "27", "48", "69", "90", "111"])
    for _ in range(2):
        page.locator("#episodes th", has_text="Findings").click()
    expect(numbers.first).to_have_text("111")
    page.wait_for_function(ALL_IN_SIGHT)
    page.locator("#findings").get_by_role("link", name="5").click()
    expect(page.locator("#episode-111 output")).to_have_text("5")
    expect(page.locator("#episode-111 [data-values]").nth(1)).to_have_text("nan")
    page.goto(f"{many}#episode-3")
    expect(page.locator("#episode-3 q")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_a_copied_selection_builds_as_a_dataset(many, visit, tmp_path):
    page = visit(many, permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("#check-finite")).to_be_visible(timeout=60_000)
    for number in (4, 2):
        page.get_by_label(f"Select episode {number}", exact=True).check()
    page.get_by_role("button", name="Copy").click()
    (tmp_path / "params.yaml").write_text(page.evaluate("navigator.clipboard.readText()"))
    with chdir(tmp_path):
        for job in Plan(load_params()).under("datasets"):
            job.run()
    chosen = rollbook.open_dataset(tmp_path / "data/datasets/derived/my_data_selection.zarr")
    assert [len(each) for each in chosen.episodes()] == [12, 14]


def test_firefox_seeks_to_the_very_frame_and_downloads(many, tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "install Firefox; `.ci/run` does"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "network.dns.disabled": True,
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
    }
    firefox = Marionette(
        port=port, bin=program, headless=True, prefs=settings, gecko_log=str(tmp_path / "log")
    )
    grey = """
        const video = document.querySelector("video");
        const pen = document.createElement("canvas").getContext("2d");
        if (video.seeking || video.readyState < 2) return null;
        pen.drawImage(video, 0, 0);
        return Math.round(pen.getImageData(16, 20, 1, 1).data[1] / 10);"""
    try:
        firefox.start_session()
        firefox.navigate(many)
        for step in range(1, 4):
            firefox.find_element("css selector", "[data-move='1']").click()
            Wait(firefox, 30).until(lambda _, step=step: firefox.execute_script(grey) == step)
        firefox.find_element("link text", "CSV of all").click()
        saved = tmp_path / "episodes.csv"
        Wait(firefox, 60).until(lambda _: saved.exists() and saved.read_text().count("\n") == 121)
    finally:
        firefox.cleanup()
