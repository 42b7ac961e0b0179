"""Hold each of LIBERO's 130 tasks against the stock environment on Mesa.

Both start from the same initial state, as openpi's script starts them, and take the same actions:
the hand goes to the task's first object, closes on it and lifts. Pictures are compared at the start
and at the end. Then the objects are put near where the task wants them, so that the two rules of
success are also compared where they say yes.
"""

import os
import sys

import numpy as np
from record import ROOT, publish

from rollbook.core.machine import usable_cpus
from rollbook.core.registry import SUITES
from rollbook.core.workers import map_in_order

sys.path.append(str(ROOT))
os.environ.setdefault("MUJOCO_GL", "egl")
from tests.suites.libero.comparing import compare


def comparer() -> object:
    return compare


if __name__ == "__main__":
    tasks = sys.argv[1:] or [*SUITES.get("LIBERO"), *SUITES.get("libero-90")]
    found = {}
    for task, figures in zip(tasks, map_in_order(comparer, tasks, usable_cpus()), strict=True):
        print(task, figures, flush=True)
        found[task] = figures
    worst = {
        camera: min((figures.psnr[camera], task) for task, figures in found.items())
        for camera in ("agentview", "robot0_eye_in_hand")
    }
    publish(
        "libero_agreement",
        {
            "tasks": len(found),
            "worst_psnr": worst,
            "median_psnr": float(np.median([min(each.psnr.values()) for each in found.values()])),
            "largest_difference_in_free_motion": max((f.free, task) for task, f in found.items()),
            "largest_difference_after_one_step": max((f.one_step, t) for t, f in found.items()),
            "largest_drift": max((f.drift, task) for task, f in found.items()),
            "median_drift": float(np.median([each.drift for each in found.values()])),
            "tasks_that_drift_over_1_mm": sum(each.drift > 1e-3 for each in found.values()),
            "tasks_whose_success_differs": [task for task, f in found.items() if not f.agrees],
            "tasks_that_were_made_to_succeed": sum(f.succeeded for f in found.values()),
        },
    )
