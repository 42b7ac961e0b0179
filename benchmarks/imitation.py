"""The presets' scores and training times: `python benchmarks/imitation.py CASE FOLDER`.

A case runs its preset's jobs in FOLDER, as `rollbook run agents` would, and skips finished ones.
"""

import json
import os
import sys
from contextlib import chdir
from pathlib import Path

from record import ROOT, build, publish

import rollbook
from rollbook.core.documents import read_yaml
from rollbook.core.machine import usable_cpus
from rollbook.core.tables import read_csv
from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import Plan

CASES = ("mt10", "mt50", "mt50_without_noise")


def brief(scores: dict) -> dict[str, object]:
    headline = {key: scores[key] for key in ("success", "ci_low", "ci_high", "episodes")}
    tiers = {tier: each["success"] for tier, each in scores["tiers"].items()}
    weaker = {
        task: each["success"] for task, each in scores["tasks"].items() if each["success"] < 1
    }
    return headline | {"tiers": tiers, "tasks_below_1": weaker}


def starts(evaluation: Path) -> dict[int, bool]:
    return {row["seed"]: row["success"] for row in read_csv(evaluation / "episodes.csv")}


def main(case: str) -> None:
    params = read_yaml(ROOT / f"workflow/presets/{case.removesuffix('_without_noise')}.yaml")
    if case.endswith("_without_noise"):
        params["collect"]["noise"]["share"] = 0
    Path("params.yaml").write_text(json.dumps(params))
    plan, figures = Plan(load_params()), {}
    for job in plan.under("agents"):
        minutes = build(plan, job.out)
        name = f"{job.out.parent.name}/{job.out.name}"
        if job.stage == "train":
            figures[f"{name} training minutes"] = minutes
            continue
        figures[name] = brief(rollbook.read_manifest(job.out).summary)
        if job.params["config"].backend == "mujoco":
            under_cpu = starts(job.out.with_name("seed-0"))
            pairs = [(under_cpu[seed], success) for seed, success in starts(job.out).items()]
            figures[f"{name} against cpu"] = {
                "both": pairs.count((True, True)),
                "only_cpu": pairs.count((True, False)),
                "only_mujoco": pairs.count((False, True)),
                "neither": pairs.count((False, False)),
            }
    if case == "mt50":
        config = job.params["config"].model_copy(update={"videos": 0})
        options = {"out": "expert", "workers": usable_cpus()}
        scores = rollbook.evaluate_policy(rollbook.ExpertPolicy(), "MT50", config, **options)
        assert starts(Path("expert")).keys() == starts(job.out).keys()
        figures["scripted expert"] = brief(scores)
    publish(f"imitation_{case}", figures)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in CASES:
        sys.exit(f"{__doc__}\nCASE is one of {', '.join(CASES)}.")
    os.environ["MUJOCO_GL"] = "disable"
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    with chdir(sys.argv[2]):
        main(sys.argv[1])
