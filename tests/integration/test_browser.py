"""The pages in Chromium, opened with the network off."""

import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import expect

import rollbook
from rollbook.core.tables import read_csv
from rollbook.project.building import build_artifact
from rollbook.project.snakemake import Workflow
from tests.folders import array
from tests.integration.browsing import ALL_IN_SIGHT, MARKUP

pytestmark = pytest.mark.slow

PARAMS = """
tasks: [handle-press-v3, reach-v3]
collect: {episodes: 2, instructions: {file: words.json}}
overrides: {reach-v3: {collect: {episodes: 10}}}
render: {size: [33, 47]}
report: {episodes: 1}
export: {formats: [], merged: []}
datasets: {few: {from: [handle-press-v3], episodes: 1}}
agents:
  bc: {steps: 200, width: 32, seeds: [0, 1], evaluate: {episodes: 2}}
  brief: {steps: 1, width: 8, data: {from: [few]}, evaluate: {episodes: 2, videos: 0}}
"""
PAGES = ["index.html", "pages/tasks/reach-v3/index.html", "pages/agents/bc/index.html"]
PAGES += ["pages/agents/all/index.html"]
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
        model.locator("summary b").click()


def test_a_score_leads_down_to_its_data_and_the_data_back_to_the_score(reports, visit):
    page = visit(reports / "pages/agents/brief/index.html")
    trail = page.get_by_role("navigation", name="Lineage")
    expect(trail.locator("li")).to_have_text(
        ["evaluate", "train", "derive few", "render handle-press-v3", "collect handle-press-v3"]
    )
    trail.get_by_role("link", name="few").click()
    expect(page.locator("h1")).to_have_text("few")
    page.locator(".lineage").get_by_role("link", name="its page").first.click()
    expect(page.locator("h1")).to_have_text("handle-press-v3")
    page.get_by_role("link", name="scores that rest on this data").click()
    expect(page.locator("tr:target a")).to_have_text(["handle-press-v3", "few", "bc", "brief"])
    page.locator("tr:target").get_by_role("link", name="brief").click()
    page.locator("#step-5").get_by_role("link", name="render handle-press-v3").click()
    expect(page.locator("#step-4 > details")).to_have_attribute("open", "")


def test_no_two_downloads_have_one_name(reports, visit):
    offered = [
        (page.parent / href).resolve()
        for page in reports.rglob("index.html")
        for href in re.findall(r'href="([^"]+)" download', page.read_text())
    ]
    assert len({file.name for file in offered if file.is_file()}) == len(offered) > 20
    page = visit(reports / PAGES[1])
    with page.expect_download() as download:
        page.locator("#validation").get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "reach-v3-findings.csv"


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
