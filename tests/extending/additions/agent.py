"""A kind of agent, in one file. Its second checkpoint is the only one that walks."""

import os

import numpy as np

import rollbook


def train(datasets, out, options, seed, log, resumed, device):
    first = 1 + len(list(out.glob("steps/*"))) if resumed else 1
    for step in range(first, 4):
        (out / f"steps/{step}").mkdir(parents=True)
        (out / f"steps/{step}/stride").write_text(str(float(step == 2)))
        log(step, loss=1 / step)
        if os.environ.pop("INTERRUPT_TRAINING", None):
            raise RuntimeError("interrupted")
    (out / "stride").write_text("0")
    (out / "device").write_text(f"{device} from step {first}")


class Stride:
    def __init__(self, folder):
        self.stride = float((folder / "stride").read_text())

    def reset(self, task):
        pass

    def act(self, observations):
        return np.full((len(observations["instruction"]), 1), self.stride)


rollbook.register_agent("stride", train, Stride)
