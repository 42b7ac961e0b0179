"""No page, table or chart shows an impossible interval, or hides that a row is not paired."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rollbook
from rollbook.cli.scores import describe_scores
from rollbook.core.tables import read_csv, write_csv
from rollbook.reports import charts, pages
from rollbook.reports.comparison_page import write_comparison_page
from rollbook.sim.evaluation.adaptation import Outcome, score_outcome
from rollbook.sim.evaluation.intervals import (
    across_seeds,
    mean_return,
    paired_difference,
    success_rate,
)
from rollbook.sim.evaluation.records import save_scores
from rollbook.suites.atari.scores import score_limits
from rollbook.suites.atari.tasks import roms


def ends(scores):
    return scores["ci_low"], scores["ci_high"]


@pytest.mark.parametrize("metric", ["return", "error"])
def test_one_value_or_equal_values_give_no_interval(metric):
    for values in ([0.3], [0.3, 0.3, 0.3]):
        assert ends(mean_return(values, metric)) == (None, None)
    assert ends(across_seeds([mean_return([0.3], metric), mean_return([0.5], metric)]))[0] is None
    steady = [mean_return([each] * 3, metric) for each in (5, 5.1, 5.2)]
    assert ends(across_seeds(steady)) == pytest.approx((4.8516, 5.3484), abs=1e-4)


def test_a_difference_on_one_start_has_no_interval_unless_it_is_of_successes():
    first, second, tasks = np.array([[1.0], [0]]), np.zeros((2, 1)), np.array(["a"])
    assert ends(paired_difference(first, second, tasks, is_binary=False)) == (None, None)
    assert ends(paired_difference(first, second, tasks, is_binary=True)) == (-1, 1)
    assert ends(success_rate([True])) == pytest.approx((0.2065, 1), abs=1e-4)


@given(st.lists(st.lists(st.integers(0, 21), min_size=3, max_size=3), min_size=1, max_size=3))
def test_intervals_stay_within_the_range_of_their_figure(seeds):
    for metric, limits, scores in (
        ("error", (0, np.inf), [mean_return(each, "error") for each in seeds]),
        ("return", (-21, 21), [mean_return(s, limits=score_limits("ALE/Pong-v5")) for s in seeds]),
        ("success", (0, 1), [success_rate([n > 3 for n in each]) for each in seeds]),
    ):
        for each in (*scores, across_seeds(scores)):
            low, high = ends(each)
            assert low is high is None or limits[0] <= low <= each[metric] <= high <= limits[1]
            assert low is None or low < high


def test_the_limits_of_scores_are_kept_under_the_games_real_names():
    assert sum(np.isfinite(score_limits(game)).any() for game in roms()) == 51
    assert score_limits("ALE/SpaceInvaders-v5") == (0, np.inf)


def test_an_impossible_interval_that_was_stored_is_not_shown():
    assert across_seeds([{"error": 1, "ci_low": -2, "ci_high": 4, "episodes": 2}])["ci_low"] == 0
    assert across_seeds([{"error": 1, "ci_low": 1, "ci_high": 1, "episodes": 1}])["ci_low"] is None


def test_a_meta_test_of_one_task_is_shown_without_intervals():
    returns = np.array([[[-9.0, -7], [-3, -1]]])
    scores = score_outcome(Outcome("navigation", 1, [{}], returns, None, []))
    assert describe_scores(scores).count("(no interval)") == 3
    other_seed = score_outcome(Outcome("navigation", 1, [{}], 2 * returns, None, []))
    assert across_seeds([scores, other_seed])["steps"]["1"]["gain"]["ci_low"] is None
    macros = pages._templates.get_template("parts.html").module
    row = scores["steps"]["1"]
    cells = macros.gain_cells(row, "#") + macros.score_cells(row, "#")
    assert cells.count("no interval") == 3
    assert "None" not in cells
    assert "nan" not in charts.intervals([[-8, None, None], [-2, -3, -1]], ("x", "y"))


def evaluation(folder, errors, first_start=0):
    rows = [
        {"task": "cups", "episode": n, "error": error, "start": f"s{first_start + n}"}
        for n, error in enumerate(errors)
    ]
    write_csv(folder / "episodes.csv", rows)
    scores = mean_return(errors, "error")
    save_scores(folder, scores | {"tasks": {"cups": scores}})
    return folder


def test_every_table_says_which_row_is_not_paired_and_why(tmp_path):
    folders = [
        evaluation(tmp_path / "base", [0.5]),
        evaluation(tmp_path / "paired", [0.25]),
        evaluation(tmp_path / "moved", [0.1, 0.9], first_start=7),
    ]
    entries = [
        {"agent": name, "label": "", "values": {"width": 2**n}, "seeds": 1}
        for n, name in enumerate(("base", "paired", "100%_moved"))
    ]
    (out := tmp_path / "page").mkdir()
    write_comparison_page(
        out, *folders, group="", name="", entries=entries, baseline="base", places={}
    )
    for name in ("table.md", "table.tex", "by_task.md", "by_task.tex", "index.html"):
        text = (out / name).read_text()
        assert text.count("not paired") == 1, name
        assert "moved and base cannot be paired: their starts differ" in text, name
        assert not re.search(r"\b(None|nan)\b", text), name
    assert not re.search(r"(?<!\\)[%_]", (out / "table.tex").read_text())
    base, paired, moved = read_csv(out / "table.csv")
    assert (base["ci_low"], paired["difference_low"], paired["not_paired"]) == ("", "", "")
    assert "cannot be paired" in moved["not_paired"]
    assert (float(moved["ci_low"]), moved["against"]) == (0, "base")
    assert ends(rollbook.compare(folders[1], folders[0])) == (None, None)


def test_markdown_and_latex_say_all_that_the_pages_tables_do(tmp_path):
    errors = {
        "base": [0.5, 0.6, 0.7, 0.8],
        "better": [0.1, 0.21, 0.3, 0.39],
        "alike": [0.6, 0.5] * 2,
    }
    folders = [evaluation(tmp_path / name, own) for name, own in errors.items()]
    entries = [{"agent": name, "label": "", "values": {}, "seeds": 1} for name in errors]
    (out := tmp_path / "page").mkdir()
    write_comparison_page(
        out, *folders, group="", name="", entries=entries, baseline="base", places={}
    )
    page = (out / "index.html").read_text()
    table = re.search(r'<table class="sortable".*?</table>', page, re.S)[0]
    shown = [cell.strip() for cell in re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", table, re.S)]
    markdown = (out / "table.md").read_text()
    lines = [line for line in markdown.splitlines() if line.startswith("|") and "---" not in line]
    cells = [cell.strip() for line in lines for cell in line.split("|")[1:-1]]
    assert cells == [re.sub("</?b>", "**", cell) for cell in shown]
    assert "Episodes" in cells
    for stem in ("table", "by_task"):
        markdown, latex = ((out / f"{stem}.{kind}").read_text() for kind in ("md", "tex"))
        assert markdown.count("**-0.4 [") == latex.count(r"\textbf{$-$0.4 [") >= 1
        for text in (page, markdown, latex):
            assert "intervals over the starts" in text
            assert "With one training seed" in text
