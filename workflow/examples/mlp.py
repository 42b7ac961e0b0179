"""A model of your own: a small network that predicts the next few actions from the state."""

import numpy as np
import torch

import rollbook


def network(inputs, outputs, width):
    """Make two hidden layers."""
    layers = [torch.nn.Linear(inputs, width), torch.nn.GELU(), torch.nn.Linear(width, width)]
    return torch.nn.Sequential(*layers, torch.nn.GELU(), torch.nn.Linear(width, outputs))


def train(datasets, out, options, seed):
    """Regress a chunk of the expert's actions on the state, and save the weights in `out`."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # so that the weights do not depend on the machine's cores
    states, chunks = [], []
    for episode in (each for dataset in datasets for each in dataset.episodes(cameras=())):
        ahead = np.arange(len(episode))[:, None] + np.arange(options["chunk"])
        states.append(episode.observations["state"][: len(episode)])
        chunks.append(episode.expert_action[ahead.clip(max=len(episode) - 1)])
    states, chunks = (torch.from_numpy(np.concatenate(each)) for each in (states, chunks))
    mean, scale = states.mean(0), states.std(0).clamp(min=0.01)
    model = network(states.shape[1], chunks[0].numel(), options["width"])
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options["steps"])
    for _ in range(options["steps"]):
        rows = torch.randint(len(states), (256,))
        loss = (model((states[rows] - mean) / scale) - chunks[rows].flatten(1)).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    saved = {"weights": model.state_dict(), "mean": mean, "scale": scale, "shape": chunks.shape[1:]}
    torch.save(saved | options, out / "model.pt")


class Mlp:
    """The policy. It is given a batch of observations, and gives a chunk of actions for each."""

    def __init__(self, out):
        torch.set_num_threads(1)
        self.saved = saved = torch.load(out / "model.pt")
        self.model = network(len(saved["mean"]), saved["shape"].numel(), saved["width"])
        self.model.load_state_dict(saved["weights"])

    def reset(self, task):
        """Do nothing, since it remembers nothing."""

    def act(self, observations):
        """Give actions as (episodes, steps, width)."""
        states = (torch.tensor(observations["state"]) - self.saved["mean"]) / self.saved["scale"]
        with torch.no_grad():
            return self.model(states).unflatten(1, self.saved["shape"]).numpy()


rollbook.register_agent("mlp", train=train, load=Mlp, mem_mb=1500, runtime=30)
