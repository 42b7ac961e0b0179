"""A model of your own: a small network that predicts the next few actions from the state."""

import numpy as np
import torch
from torch import nn

import rollbook

CHUNK = 4  # actions that it predicts at once


class Network(nn.Module):
    """Two hidden layers on standardised states. The standardisation is saved with the weights."""

    def __init__(self, inputs, outputs, width=512):
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        hidden = [nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU()]
        self.layers = nn.Sequential(*hidden, nn.Linear(width, outputs))

    def forward(self, states):
        """Map (B, inputs) to (B, CHUNK, actions)."""
        return self.layers((states - self.mean) / self.scale).unflatten(1, (CHUNK, -1))


def load_network(folder):
    """Read the network that `train` saved in a folder."""
    weights = torch.load(folder / "model.pt", map_location="cpu")
    network = Network(len(weights["mean"]), len(weights["layers.4.bias"]))
    network.load_state_dict(weights)
    return network


def train(datasets, out, options, seed, init, resumed, log, device):
    """Regress the expert's actions on the state, with a checkpoint for each tenth of the steps."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # so that the weights do not depend on the machine's cores
    states, chunks = [], []
    for episode in (each for dataset in datasets for each in dataset.episodes(cameras=())):
        ahead = np.arange(len(episode))[:, None] + np.arange(CHUNK)
        states.append(episode.observations["state"][: len(episode)])
        chunks.append(episode.expert_action[ahead.clip(max=len(episode) - 1)])
    states, chunks = (torch.from_numpy(np.concatenate(x)).to(device) for x in (states, chunks))

    if init:
        network = load_network(init).to(device)
    else:
        network = Network(states.shape[1], chunks[0].numel()).to(device)
        network.mean.copy_(states.mean(0))
        network.scale.copy_(states.std(0).clamp(min=0.01))
    optimiser, done, steps = torch.optim.AdamW(network.parameters()), 0, options["steps"]
    if resumed and (out / "state.pt").exists():
        state = torch.load(out / "state.pt")
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        done = state["step"]

    for step in range(done + 1, steps + 1):
        # Samples and rate follow from the step, so a resumed training ends with the same weights.
        rows = np.random.default_rng([seed, step]).integers(len(states), size=256)
        optimiser.param_groups[0]["lr"] = options["rate"] * (1 - (step - 1) / steps)
        loss = (network(states[rows]) - chunks[rows]).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 20 == 0:
            log(step, loss=loss)
        if step * 10 // steps > (step - 1) * 10 // steps:
            (out / f"steps/{step}").mkdir(parents=True, exist_ok=True)
            torch.save(network.state_dict(), out / f"steps/{step}/model.pt")
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save(state | {"step": step}, out / "state.new")
            (out / "state.new").replace(out / "state.pt")  # a kill never leaves half of it
    torch.save(network.state_dict(), out / "model.pt")
    (out / "state.pt").unlink()


class Mlp:
    """The policy. It is given a batch of observations, and gives a chunk of actions for each."""

    def __init__(self, folder):
        torch.set_num_threads(1)
        self.network = load_network(folder)

    def reset(self, task):
        """Do nothing, since it remembers nothing."""

    def act(self, observations):
        """Give actions as (episodes, steps, width)."""
        with torch.no_grad():
            return self.network(torch.tensor(observations["state"])).numpy()


rollbook.register_agent("mlp", train=train, load=Mlp, mem_mb=1500, runtime=30)
