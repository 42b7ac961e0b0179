"""The preset space_invaders: `python benchmarks/dqn_score.py FOLDER` runs its jobs in FOLDER."""

import sys
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from record import ROOT, build, publish

import rollbook
from rollbook.core.episode import Array
from rollbook.core.tables import read_csv
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.intervals import mean_return

MODEL = Path("data/models/invaders/seed-0")
SCORES = Path("data/evaluations/invaders/seed-0")


class AlwaysFire:
    """Stands still and shoots, which is what a network that has learnt nothing may do."""

    def reset(self, task: str) -> None:
        """Keep nothing."""

    def act(self, observations: Mapping[str, Array]) -> Array:
        """Fire."""
        return np.ones(len(observations["frames"]), int)


def draw(curve: dict[int, float], random: float) -> None:
    figure = Figure((6, 3), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "raw score"})
    axes.plot(list(curve), list(curve.values()), label="the last 100 games of training")
    axes.axhline(random, color="grey", linestyle=":", label="random play")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(ROOT / "docs/invaders.png", dpi=100)


def main() -> None:
    params = load_params(ROOT / "workflow/presets/space_invaders.yaml")
    plan, agent = Plan(params), params.agents["invaders"]
    figures = {"training_minutes": build(plan, MODEL)}
    for name, path in {"agent": SCORES, "random": Path(f"{SCORES}-random")}.items():
        build(plan, path)
        figures[name] = rollbook.read_manifest(path).summary
    fired = play(AlwaysFire, Evaluation.of_game(agent.env, agent.evaluate))
    figures["always_fire"] = mean_return([game.total_reward for game in fired])
    curve = {
        r["step"]: round(float(r["score"]))
        for r in read_csv(MODEL / "curve.csv")
        if r["score"] != ""
    }
    draw(curve, figures["random"]["return"])
    publish("dqn_score", figures | {"curve": dict(list(curve.items())[::-5][::-1])})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    with chdir(sys.argv[1]):
        main()
