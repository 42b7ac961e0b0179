"""The report in real Chromium, opened from the file system with the network off."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import rollbook
from rollbook.pipeline.building import build_artifact
from rollbook.pipeline.workflow import Workflow
from tests.folders import array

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
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda line: faults.append(line.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_a_phone_in_light_and_dark(reports, visit, name):
    colours = []
    for scheme in ("light", "dark"):
        page = visit(reports / name, color_scheme=scheme, viewport={"width": 360, "height": 700})
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours[0] == "rgb(255, 255, 255)" != colours[1]


@pytest.mark.parametrize("name", PAGES)
def test_every_link_leads_somewhere(reports, visit, name):
    page = visit(reports / name)
    for href in page.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))"):
        file, _, anchor = href.partition("#")
        target = (reports / name).parent / file if file else reports / name
        assert f'id="{anchor}"' in target.read_text() if anchor else target.is_file(), href


@pytest.mark.parametrize(("name", "width"), [(PAGES[1], 48), (PAGES[2], 192)])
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
    assert "data/evaluations/bc/seed-0" in page.locator("details[open]").inner_text()


def test_a_finding_leads_to_its_step_in_the_video(dataset_copy, tmp_path, visit):
    array(dataset_copy, "data/action")[7, 0] *= 0.5
    rollbook.report(dataset_copy, tmp_path / "page")
    page = visit(tmp_path / "page/index.html")
    page.locator("#episode-0 video").first.evaluate(PLAY)
    page.locator("#findings").get_by_role("link", name="7").click()
    assert int(page.locator("#episode-0 video").first.evaluate("v => v.currentTime * 20")) == 7
