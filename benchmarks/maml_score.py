"""A MAML preset's scores: `python benchmarks/maml_score.py navigation|cheetah|ml1 FOLDER`."""

import sys
from contextlib import chdir
from functools import partial
from pathlib import Path

from record import ROOT, build, publish, timed

import rollbook
from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import SUMMARY, Plan


def main(preset: str) -> None:
    params = load_params(ROOT / f"workflow/presets/{preset}.yaml")
    plan, figures = Plan(params), {}
    for name, agent in params.agents.items():
        runs = [Path(name, f"seed-{seed}") for seed in agent.seeds]
        minutes = [timed(partial(build, plan, "data/models" / run))[0] / 60 for run in runs]
        build(plan, page := Path("reports/pages/agents", name))
        by_seed = [rollbook.read_manifest("data/evaluations" / run).summary for run in runs]
        figures[name] = {
            "training_cpu_minutes": [round(each, 1) for each in minutes],
            "after_one_step_by_seed": [each["steps"]["1"]["return"] for each in by_seed],
            "steps": rollbook.read_manifest(page).summary["scores"][""]["steps"],
        }
    build(plan, SUMMARY)
    publish(f"maml_{preset}", figures)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    with chdir(sys.argv[2]):
        main(sys.argv[1])
