"""The viewer in Chromium and Firefox, on real recordings and on made-up ones."""

import re
import shutil
import socket
from contextlib import chdir

import numpy as np
import pytest
from marionette_driver import Wait
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect

import rollbook
from rollbook.data.marks import Mark, read_marks
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from tests.folders import contents
from tests.integration.browsing import ALL_IN_SIGHT, MARKUP
from tests.reports.viewing import viewer

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=30_000)


def checked(page):
    expect(page.locator("#progress")).to_contain_text("Validation:", timeout=60_000)
    return page


def expect_place(page, episode, step):
    expect(page.locator(f"#episode-{episode} output")).to_have_text(str(step))
    ending = f"&step={step}(&|$)" if step else "(&(?!step)|$)"
    expect(page).to_have_url(re.compile(f"episode={episode}{ending}"))


@pytest.fixture(scope="module")
def humanoid(shared, tmp_path_factory):
    """A project with the Unitree G1's recordings in it, and their viewer."""
    root = tmp_path_factory.mktemp("lab")
    shutil.copytree(shared / "samples/real/unitree_g1_v21", root / "g1")
    (root / "params.yaml").write_text(
        "export: {formats: []}\nsources: {g1: g1}\n"
        "datasets: {good: {from: [g1], where: mark != 'bad'}}"
    )
    with viewer(root / "g1") as url:
        yield root, url


def test_one_joint_of_26_is_read_against_its_state_on_a_phone(humanoid, visit):
    root, url = humanoid
    page = checked(visit(url, **PHONE))
    page.get_by_label("Find dimensions").fill("right elbow")
    page.keyboard.press("Enter")
    expect(page.locator(".reading > span")).to_have_text(
        ["action[10] kRightElbow", "state[10] kRightElbow"]
    )
    page.locator(".plot").tap()
    step = int(page.locator("output").inner_text())
    episode = rollbook.open_dataset(root / "g1").episode(0)
    stored = [episode.action[step, 10], episode.observations["state"][step, 10]]
    assert 230 < step < 250
    assert list(map(float, page.locator(".reading b").all_inner_texts())) == pytest.approx(
        stored, rel=1e-4
    )
    expect(page.get_by_label("Speed").locator(":checked")).to_have_text("1\u00d7 · 30 steps/s")
    expect(page.locator(".assumed")).to_have_count(0)
    assert page.evaluate(f"innerWidth == 360 && ({ALL_IN_SIGHT})()")


def test_a_link_a_reload_and_back_keep_the_place(humanoid, visit):
    page = checked(visit(humanoid[1]))
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("n")
    expect_place(page, 1, 0)
    page.keyboard.press("ArrowRight")
    page.get_by_label("Steps from").fill("400")
    page.locator("th", has_text="Lag").click()
    page.locator(".picker summary").click()
    page.get_by_role("button", name="None").click()
    page.get_by_label("state[3] kLeftElbow").check()
    expect(page).to_have_url(re.compile("chart=state%5B3%5D&least=400&sort=lag"))
    page.reload()
    for each in (page, visit(page.url)):
        expect_place(each, 1, 1)
        expect(each.locator(".reading > span")).to_have_text(["state[3] kLeftElbow"])
        expect(each.locator("#place")).to_have_text("Episode 1 does not pass the filters; 1 do.")
        expect(each.locator("th[aria-sort]")).to_have_text("Lag")
    for _ in range(2):
        page.go_back()
    expect(page.locator("#matching")).to_have_text("2 of 2 pass the filters.")
    page.go_back()
    expect_place(page, 0, 10)


def test_keys_work_after_a_click_on_any_control(humanoid, visit):
    page = checked(visit(humanoid[1]))
    page.locator(".picker summary").click()
    controls = [".picker summary", ".controls select", "[data-mark='']", "#tick-1", "[name=mark]"]
    for control in [*controls, "#entry", ".controls input"]:
        page.locator(control).click()
        page.keyboard.press("Escape")  # which closes a menu
        step = int(page.locator("output").inner_text())
        page.keyboard.press("ArrowRight")
        expect(page.locator("output")).to_have_text(str(step + 1))
        for label in ("Pause", "Play"):
            page.keyboard.press(" ")
            expect(page.locator(".play")).to_have_attribute("aria-label", label)
    expect(page.locator("#tick-1")).to_be_checked()
    expect(page.get_by_label("Speed")).to_have_value("1.5")


def test_marks_are_kept_in_the_project_and_a_dataset_follows_them(humanoid, visit):
    root, url = humanoid
    page, before = checked(visit(url)), contents(root / "g1")
    identities = [e.provenance.identity for e in rollbook.open_dataset(root / "g1").episodes()]

    def built():
        with chdir(root):
            for job in Plan(load_params()).under("datasets"):
                job.run()
        good = rollbook.open_dataset(root / "data/datasets/derived/good.zarr")
        return [len(episode) for episode in good.episodes()]

    page.keyboard.type(f"bw{MARKUP} n\nn")
    page.get_by_role("button", name="Good").click()
    expect(page.locator("#episodes .failed, #episodes .passed")).to_have_text(["bad", "good"])
    expect(page.locator("#episodes")).to_contain_text(MARKUP)
    marks = [Mark("bad", f"{MARKUP} n"), Mark("good", "")]
    assert read_marks(root / "marks.csv") == dict(zip(identities, marks, strict=True))
    assert built() == [393]
    (root / "marks.csv").write_text(f"identity,mark\n{identities[1]},bad\n")
    expect(page.locator("[aria-pressed=true]")).to_have_text("Bad")
    assert built() == [479]
    assert contents(root / "g1") == before


def test_it_says_that_a_video_loads_a_rate_is_assumed_and_the_server_stopped(
    shared, visit, tmp_path
):
    with viewer(shared / "samples/bridge_dataset", cwd=tmp_path) as url:
        page, held = checked(visit(url)), []
        expect(page.locator(".assumed")).to_contain_text("only assumed")
        page.route("**/videos/1-0-*", lambda route: held.append(route))
        page.keyboard.press("n")
        expect(page.locator("#episode-1 .loading:visible")).to_have_count(1)
        held[0].continue_()
        page.unroute("**/videos/1-0-*")
        expect(page.locator(".loading:visible")).to_have_count(0)
        expect(page.locator("#stopped")).to_be_hidden()
    expect(page.locator("#stopped")).to_be_in_viewport()
    page.keyboard.press("b")
    expect(page.locator("#saved")).to_have_text("Episode 1 is not saved. The server has stopped.")
    expect(page.locator("[aria-pressed=true]")).to_have_text("Unmarked")


def test_people_s_push_t_is_sorted_by_a_measure_and_a_finding_opens_its_chart(
    shared, visit, tmp_path
):
    with viewer(shared / "samples/pusht.zarr", cwd=tmp_path) as url:
        page = checked(visit(f"{url}&sort=-idle_share&chart=state[4]"))
        measures = rollbook.validate(shared / "samples/pusht.zarr").measures
        idlest = max(range(206), key=lambda number: measures[number]["idle_share"])
        expect(page.locator("#episodes td:first-child a").first).to_have_text(str(idlest))
        page.locator("#check-pause").get_by_role("link", name="62").click()
        expect_place(page, 1, 62)
        expect(page.locator(".reading > span")).to_have_text(["action[0]", "state[0]", "state[4]"])
        expect(page.locator(".plot").first).to_be_in_viewport()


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
    with viewer(path, cwd=path.parent) as url:
        yield url


def test_the_viewer_sorts_filters_and_leads_to_a_finding(many, visit):
    page = visit(many, viewport={"width": 390, "height": 800})
    expect(page.locator("#progress")).to_have_text(
        "Validation: 1 error and 0 warnings.", timeout=60_000
    )
    numbers = page.locator("#episodes td:first-child a")
    page.get_by_label("Steps from").fill("16")
    page.locator("select[name=success]").select_option("no")
    expect(numbers).to_have_text(["6", "27", "48", "69", "90", "111"])
    for _ in range(2):
        page.locator("#episodes th", has_text="Findings").click()
    expect(numbers.first).to_have_text("111")
    page.wait_for_function(ALL_IN_SIGHT)
    page.locator("#findings").get_by_role("link", name="5").click()
    expect(page.locator("#episode-111 output")).to_have_text("5")
    expect(page.locator("#episode-111 .reading b").first).to_have_text("nan")
    page.goto(f"{many}#episode-3")
    expect(page.locator("#episode-3 q")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_a_copied_selection_builds_as_a_dataset(many, visit, tmp_path):
    page = visit(many, permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("#check-finite")).to_be_visible(timeout=60_000)
    for number in (4, 2):
        page.get_by_label(f"Select episode {number}", exact=True).check()
    expect(page.locator("#entry")).to_have_value(re.compile(r"episodes: \[2, 4\]"))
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
        # The button that was clicked last has the focus, and Space must not press it.
        firefox.find_element("css selector", "[data-mark='good']").click()
        firefox.actions.sequence("key", "keys").send_keys("b ").perform()
        place = firefox.find_element("css selector", ".controls output")
        Wait(firefox, 30).until(lambda _: place.text == "9")
        assert firefox.find_element("css selector", "[aria-pressed=true]").text == "Bad"
        firefox.find_element("link text", "CSV of all").click()
        saved = tmp_path / "my_data-episodes.csv"
        Wait(firefox, 60).until(lambda _: saved.exists() and saved.read_text().count("\n") == 121)
    finally:
        firefox.cleanup()
