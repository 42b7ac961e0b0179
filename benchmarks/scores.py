"""Run a preset's agents through the DAG, and save their scores: `scores.py PRESET FOLDER [ARGS]`.

PRESET is a name under workflow/presets or workflow/examples. ARGS go to `rollbook run`.
Push-T's demonstrations are taken from `$ROLLBOOK_SHARED/samples`.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
from contextlib import chdir
from datetime import datetime
from pathlib import Path

import torch
from record import ROOT, publish

import rollbook
from rollbook.core.machine import usable_cpus
from rollbook.core.tables import read_csv
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.sim.evaluation.intervals import across_seeds
from rollbook.stages.job import Job
from rollbook.suites.robosuite.importing import package_folder


def set_up(name: str, folder: Path) -> None:
    for each in ("workflow", "profiles"):
        shutil.copytree(ROOT / each, folder / each, dirs_exist_ok=True)
    shutil.copy(ROOT / "Snakefile", folder)
    (preset,) = ROOT.glob(f"workflow/*/{name}.yaml")
    shutil.copy(preset, folder / "params.yaml")
    if (plugin := preset.with_name(f"{name.partition('_')[0]}.py")).exists():
        shutil.copy(plugin, folder / "workflow/plugins")
    if name == "lift":
        demonstrations = package_folder("robosuite") / "models/assets/demonstrations"
        shutil.copy(demonstrations / "lift/demo.hdf5", folder)
    if name.startswith("pusht") and not (folder / "pusht.zarr").exists():
        shutil.copytree(
            Path(os.environ["ROLLBOOK_SHARED"], "samples/pusht.zarr"), folder / "pusht.zarr"
        )


def minutes_of(key: str) -> float | None:
    """Read from Snakemake's logs how long the job with this key took."""
    for log in sorted(Path(".snakemake/log").iterdir(), reverse=True):
        text, stamp = log.read_text(), r"\[(\w{3} \w{3} [ \d]\d [\d:]+ \d{4})\]\n"
        rule = rf"{stamp}(?:local)?rule .*\n(?: .*\n)*? +output: .*{key}.*\n"
        began = re.search(rf"{rule}(?: .*\n)*? +jobid: (\d+)", text)
        if began and (ended := re.search(rf"{stamp}Finished jobid: {began[2]} ", text)):
            start, end = (datetime.strptime(each[1], "%c") for each in (began, ended))
            return round((end - start).total_seconds() / 60, 1)
    return None


def summarise(folders: list[Path]) -> dict[str, object]:
    scores = across_seeds([rollbook.read_manifest(each).summary for each in folders])
    rows = [row for each in folders for row in read_csv(each / "episodes.csv")]
    return {key: scores[key] for key in ("success", "ci_low", "ci_high", "episodes")} | {
        "seeds": len(folders),
        "mean_best_reward": round(statistics.fmean(row["best_reward"] for row in rows), 4),
        "tiers": {name: each["success"] for name, each in scores["tiers"].items()},
        "tasks_below_1": {
            name: each["success"] for name, each in scores["tasks"].items() if each["success"] < 1
        },
    }


def starts(folder: Path) -> set[int]:
    return {row["seed"] for row in read_csv(folder / "episodes.csv")}


def score_expert(job: Job) -> Path:
    """Let MT50's scripted experts play the starts of an evaluation, and give their folder."""
    config, out = job.params["config"].model_copy(update={"videos": 0}), Path("expert")
    rollbook.evaluate_policy(
        rollbook.ExpertPolicy(), "MT50", config, out=out, workers=usable_cpus()
    )
    assert starts(out) == starts(job.out)
    return out


def main(name: str, arguments: list[str]) -> None:
    with Path("run.log").open("a") as log:
        subprocess.run(
            [sys.executable, "-m", "rollbook", "run", "agents", *arguments],
            stdout=log,
            stderr=log,
            check=True,
        )
    evaluations: dict[str, list[Path]] = {}
    minutes, plan = {}, Plan(load_params())
    generated = (job.out for job in plan.jobs.values() if job.stage.name == "generate")
    summaries = (rollbook.read_manifest(folder).summary for folder in generated)
    yields = {each["task"]: round(each["successes"] / each["attempts"], 3) for each in summaries}
    for job in plan.under("agents"):
        if job.stage.name == "train":
            minutes[f"{job.out.parent.name}/{job.out.name}"] = minutes_of(job.artifact.key)
        elif job.stage.name == "evaluate":
            label = f"{job.out.parent.name} {re.sub(r'seed-[0-9]+-?', '', job.out.name)}"
            evaluations.setdefault(label.strip(), []).append(job.out)
            if name == "mt50":
                evaluations["scripted expert"] = [score_expert(job)]
    figures = {label: summarise(folders) for label, folders in evaluations.items()}
    figures |= {"yields": yields} if yields else {}
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    publish(f"scores_{name}", {"gpu": gpu, "training_minutes": minutes, **figures})


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    set_up(sys.argv[1], Path(sys.argv[2]))
    with chdir(sys.argv[2]):
        main(sys.argv[1], sys.argv[3:])
