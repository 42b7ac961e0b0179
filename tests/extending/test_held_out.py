"""No episode that a score calls held out shares its origin with one that was trained on."""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import h5py
import numpy as np
import pytest

import rollbook
from rollbook.agents.external import ExternalConfig
from rollbook.agents.scoring import evaluate_offline
from rollbook.agents.training import train
from rollbook.core.provenance import PROVENANCE_KEY
from rollbook.core.tables import read_csv
from rollbook.data.export.export import export
from rollbook.data.mix import DataMix
from rollbook.data.splits import splits_of
from rollbook.data.transforms.derive import derive
from rollbook.data.transforms.selection import Selection
from tests.comparing import FORMATS
from tests.pipeline.running import run

BC = {"steps": 20, "width": 8, "depth": 1}
QUIET = {"export": {"formats": []}, "report": {"episodes": 0}}


def goal_of(state):
    """Tell a recording by its goal, which none of the steps in these tests changes."""
    return tuple(np.float32(state[0, 2:]).tolist())


def goals_in(dataset):
    return [goal_of(episode.observations["state"]) for episode in dataset.episodes(cameras=())]


def recordings(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        state = np.c_[rng.random((7, 2)), np.tile(rng.random(2), (7, 1))].astype(np.float32)
        yield rollbook.Episode({"state": state}, rng.random((6, 2), np.float32))


class Spy:
    """An agent that notes the goals of the episodes which it learns from and is scored on."""

    def __init__(self):
        self.learnt, self.scored, self.batched = set(), set(), set()
        rollbook.register_agent("spy", self.train, lambda out: self)

    def train(self, datasets, out, options, seed):
        self.learnt = {goal for dataset in datasets for goal in goals_in(dataset)}
        if options:
            config = rollbook.LoaderConfig(cameras=[], observations=["state"], **options)
            windows = rollbook.Windows(datasets, config)
            self.batched = {goal_of(item["observations"]["state"].numpy()) for item in windows}

    def reset(self, task):
        pass

    def act(self, observations):
        self.scored.add(goal_of(observations["state"]))
        return np.zeros((1, 2))


def rebuilt(episode):
    """Build a new episode, which shares no action, no length and no label with the old one."""
    state = episode.observations["state"][: len(episode)].copy()
    state[:, :2] += 0.01
    state, action = np.r_[state[:1], state], 0.9 * np.r_[episode.action[:1], episode.action]
    return rollbook.Episode({"state": state}, action, has_final=False)


def write_npz(episodes, out):
    for index, episode in enumerate(episodes):
        np.savez(
            out / f"{index:03}.npz", state=episode.observations["state"], action=episode.action
        )


def open_npz(folder):
    for state, action in (np.load(file).values() for file in sorted(folder.glob("*.npz"))):
        yield rollbook.Episode({"state": state}, action, has_final=len(state) > len(action))


class Chain:
    """Makes datasets from one store, each by a random step from those before it."""

    def __init__(self, seed, store):
        self.rng, self.paths, self.names = np.random.default_rng(seed), [store], count()

    def some(self, most):
        size = min(self.rng.integers(1, most + 1), len(self.paths))
        weights = np.arange(1, len(self.paths) + 1.0) ** 2  # so that chains grow long
        chosen = self.rng.choice(len(self.paths), size, replace=False, p=weights / weights.sum())
        return [self.paths[place] for place in chosen]

    def grow(self):
        out = Path(f"data-{next(self.names)}")
        self.rng.choice([self.derive, self.derive, self.export, self.rewrite, self.draw])(out)
        self.paths.append(out)

    def derive(self, out):
        inputs = self.some(2)
        sizes = {str(n): len(rollbook.open_dataset(path)) for n, path in enumerate(inputs)}
        gone = {
            name: self.rng.permutation(size)[: size // 5].tolist() for name, size in sizes.items()
        }
        steps = [("rebuilt", {}), ("trim_idle", {"movement": 0.001}), ("relabel", {"text": "go"})]
        steps = [step for step in steps if self.rng.random() < 0.5]
        steps.append(("resample", {"source_fps": 15, "fps": 15, "actions": "nearest"}))
        out.mkdir()
        selection = Selection(exclude=gone)
        derive(out, *inputs, names=[*sizes], transforms=steps, selection=selection, allow_loss=True)

    def export(self, out):
        format = str(self.rng.choice([*FORMATS, "npz"]))
        config = rollbook.ExportConfig(
            val_share=self.rng.choice([0, 0.1, 0.3]), allow_loss=True, fps=15
        )
        named = {"name": "data"} if format in ("rlds", "minari") else {}
        out.mkdir()
        export(out, *self.some(2), format=format, **config.options_of(format), **named)

    def rewrite(self, out):
        (source,) = self.some(1)
        if self.rng.random() < 0.5:
            rollbook.repair(source, out, "zarr")
        else:
            rollbook.write_dataset(list(rollbook.open_dataset(source).episodes())[::-1], out)

    def draw(self, out):
        rollbook.render(self.paths[0], out, rollbook.RenderConfig(cameras=["image"], size=16))


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 10))]
)
def test_no_chain_of_steps_leads_a_trained_episode_into_a_score(store, seed):
    rollbook.register_transform("rebuilt", rebuilt)
    rollbook.register_format("npz", lambda path: (path / "000.npz").exists(), open_npz, write_npz)
    spy, chain = Spy(), Chain(seed, store)
    for _ in range(5):
        chain.grow()
    identities = {}
    for path in chain.paths:
        for episode in rollbook.open_dataset(path).episodes(cameras=()):
            goal, provenance = goal_of(episode.observations["state"]), episode.provenance
            assert identities.setdefault(goal, provenance.identity) == provenance.identity
    assert len(set(identities.values())) == 12
    for number in range(2):
        inputs, model = chain.some(3), Path(f"model-{number}")
        model.mkdir()
        config, mix = ExternalConfig(kind="spy"), DataMix(holds_out=True)
        (resume := Path(f"resume-{number}")).mkdir()
        train(model, *inputs, config=config, seed=0, resume=resume, mix=mix)
        for episodes, data in {"held_out": inputs, "all": chain.paths}.items():
            spy.scored.clear()
            (out := Path(f"scores-{number}-{episodes}")).mkdir()
            scores = evaluate_offline(out, model, *data, execute=None, episodes=episodes)
            assert spy.learnt.isdisjoint(spy.scored)
            assert scores["episodes"] == len(spy.scored) > 0
        assert spy.learnt | spy.scored == identities.keys()


def test_a_look_keeps_an_episodes_identity(episodes, tmp_path):
    view = rollbook.RenderConfig(cameras=["corner4"], size=8, quality="fast", look={"colours": 1})
    rollbook.render(episodes, tmp_path / "look.zarr", view)
    plain, drawn = (rollbook.open_dataset(path) for path in (episodes, tmp_path / "look.zarr"))
    assert [e.provenance for e in plain.episodes()] == [e.provenance for e in drawn.episodes()]


def test_a_part_of_a_dataset_holds_out_what_the_whole_does():
    rollbook.write_dataset(recordings(range(20)), "all", "lerobot", fps=10)
    agent = BC | {"data": {"from": ["all", "most"]}}
    datasets = {"most": {"from": "all", "exclude": [0, 1, 2]}}
    run(
        json.dumps(
            {"sources": {"all": "all"}, "datasets": datasets, "agents": {"a": agent}} | QUIET
        ),
        "evaluate_offline",
    )
    whole, part = map(rollbook.open_dataset, ("all", "data/datasets/derived/most.zarr"))
    assert splits_of(part, 0.1) == splits_of(whole, 0.1)[3:]
    rows = read_csv(Path("data/evaluations/a/seed-0/episodes.csv"))
    assert [(row["task"], row["episode"]) for row in rows] == [("all", 4), ("all", 12)]
    card = json.loads(Path("data/models/a/seed-0/checkpoint.json").read_text())
    kept = [e.provenance.identity for n, e in enumerate(whole.episodes()) if n not in (4, 12)]
    assert card["trained_on"] == sorted(kept)
    assert rollbook.read_manifest("data/models/a/seed-0").summary["samples"] == (18 + 15) * 6


def test_all_that_an_agent_did_not_learn_from_is_scored():
    spy = Spy()
    rollbook.write_dataset(recordings(range(10)), "seen")
    rollbook.write_dataset(recordings(range(10, 30)), "new")
    rollbook.train_agent("spy", ["seen", "./seen"], "model")
    assert rollbook.evaluate("model", data=["new"])["episodes"] == 20
    assert rollbook.evaluate("model", data=["new", "seen"])["episodes"] == 21
    # Another program's copy has no provenance, other names, wider floats and one more field.
    copies = (
        rollbook.Episode(
            {"state": np.float64(e.observations["state"]), "clock": np.arange(7.0)}, e.action
        )
        for e in recordings([0, 1, 2, 40])
    )
    rollbook.write_dataset(copies, "copies", "hdf5")
    assert rollbook.evaluate("model", data=["copies"])["episodes"] == 1
    assert spy.learnt.isdisjoint(spy.scored)
    rollbook.write_dataset(recordings(range(3)), "known")
    with pytest.raises(rollbook.UsageError, match="has trained on all of known"):
        rollbook.evaluate("model", data=["known"])


def test_two_written_datasets_are_both_learnt_from():
    spy = Spy()
    rollbook.write_dataset(recordings(range(5)), "cups")
    rollbook.write_dataset(recordings(range(5, 10)), "plates")
    rollbook.train_agent("spy", ["cups", "plates"], "model")
    assert len(spy.learnt) == 8


def test_episodes_with_equal_actions_are_told_apart():
    same = (replace(e, action=np.linspace([0, 1], [1, 0], 6)) for e in recordings(range(10)))
    rollbook.write_dataset(same, "same", "minari")
    summary = rollbook.train_bc(["same"], "model", rollbook.BcConfig(**BC)).summary
    assert (summary["samples"], summary["held_out"]["episodes"]) == (9 * 6, 1)


@pytest.mark.parametrize(("format", "handed"), [(None, 12), ("rlds", 11)])
def test_a_loader_in_a_users_train_takes_all_that_was_handed_over(store, format, handed):
    spy = Spy()
    if format:
        rollbook.export_dataset(store, store := "export", format)
    rollbook.train_agent("spy", [store], "model", {"seed": 1})
    assert len(spy.learnt) == handed
    assert spy.batched == spy.learnt
    assert len(rollbook.Windows("slide.zarr", rollbook.LoaderConfig(cameras=[], split="val")))


def test_a_damaged_provenance_is_named():
    rollbook.write_dataset(recordings([0]), "data", "hdf5")
    with h5py.File("data/demo.hdf5", "r+") as file:
        file["data/demo_0"].attrs[PROVENANCE_KEY] = "[" * 50_000
    with pytest.raises(rollbook.DataError, match="episode 0: rollbook_provenance is damaged"):
        rollbook.open_dataset("data").episode(0)
