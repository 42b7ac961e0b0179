"""Agents for the task `slide` whose trainings can be held up, interrupted and looked into.

While a file `hold` lies in the working directory they wait at step 2, and with `fail` they fail
there. Only the checkpoint of step 2 heads for the mark.
"""

import json
import os
import signal
import time
from pathlib import Path

import rollbook


def note(**facts):
    with Path("tries").open("a") as file:
        file.write(json.dumps(facts) + "\n")


def train(datasets, out, options, seed, init, resumed, log):
    found = sorted(each.name for each in out.glob("steps/*"))
    note(out=str(out), resumed=resumed, found=found, init=init and str(init))
    stops = []
    signal.signal(signal.SIGTERM, lambda *_: stops.append(1))
    for step in range(len(found) + 1, 4):
        (out / f"steps/{step}").mkdir(parents=True)
        (out / f"steps/{step}/speed").write_text(str(5 * (step == 2)))
        log(step, total_steps=3, loss=1 / step, seconds=time.time())
        if step == 2 and os.access("fail", os.F_OK):
            raise RuntimeError("the node is on fire")
        while step == 2 and os.access("hold", os.F_OK) and not stops:
            time.sleep(0.02)
        if stops:
            time.sleep(options.get("seconds_to_save", 0))
            note(saved=step, signals=len(stops))
            return
    (out / "speed").write_text("0")
    (out / "base").write_text((init / "speed").read_text() if init else "")
    (out / "rate").write_text(str(options.get("rate")))


class Heading:
    def __init__(self, folder):
        self.speed = float((folder / "speed").read_text())

    def reset(self, task):
        pass

    def act(self, observations):
        return self.speed * (observations["state"][:, 2:] - observations["state"][:, :2])


rollbook.register_agent("patient", train, Heading)
