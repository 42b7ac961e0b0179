"""A MAML preset's scores: `python benchmarks/maml_score.py navigation|cheetah|ml1 FOLDER`."""

import sys
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
from record import ROOT, build, publish, timed

import rollbook
from rollbook.project.folders import SUMMARY
from rollbook.project.params import load_params
from rollbook.project.plan import Plan


def by_direction_alone(evaluation: Path) -> float:
    """Give a test's return for going straight to the median distance in each goal's direction."""
    goals = np.load(evaluation / "results.npz")["tasks"]["goal"]
    medians = goals / np.abs(goals).max(axis=1, keepdims=True) * 0.5 / np.sqrt(2)
    reach = 0.1 * np.arange(1, 101)[:, None, None]
    distances = np.linalg.norm(medians.clip(-reach, reach) - goals, axis=-1)
    return round(-distances.sum(axis=0).mean().item(), 2)


def main(preset: str) -> None:
    params = load_params(ROOT / f"workflow/presets/{preset}.yaml")
    plan, figures = Plan(params), {}
    for name, agent in params.agents.items():
        runs = [Path(name, f"seed-{seed}") for seed in agent.seeds]
        minutes = [timed(partial(build, plan, "data/models" / run))[0] / 60 for run in runs]
        build(plan, page := Path("reports/pages/agents", name))
        by_seed = [rollbook.read_manifest("data/evaluations" / run).summary for run in runs]
        scores = rollbook.read_manifest(page).summary["scores"]
        figures[name] = {
            "training_cpu_minutes": [round(each, 1) for each in minutes],
            "after_one_step_by_seed": [each["steps"]["1"]["return"] for each in by_seed],
            "steps": scores[""]["steps"],
            **{label: scores[label]["steps"] for label in agent.more_evaluations},
        }
    if preset == "navigation":
        tests = sorted(Path("data/evaluations/maml").glob("seed-0*"))
        figures["by_direction_alone"] = {test.name: by_direction_alone(test) for test in tests}
    build(plan, SUMMARY)
    publish(f"maml_{preset}", figures)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    with chdir(sys.argv[2]):
        main(sys.argv[1])
