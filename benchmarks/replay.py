"""The summary of a 100,000-file replay folder against opening its records, and keyframes' worth."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from record import publish, timed

import rollbook
from rollbook.data.formats.yarr.layout import INDEX_FILE, INFO_FILE
from rollbook.data.formats.yarr.writer import write_replay
from rollbook.data.replay.keyframes import find_keyframes, gripper_closed
from rollbook.sim.collect import Demonstrator
from rollbook.suites.metaworld.catalogue import LAYOUT, MAX_STEPS, MT50
from rollbook.suites.metaworld.simulator import MetaWorld

EPISODES = 2


def summary_seconds() -> dict[str, float]:
    records = (
        {"image": np.zeros((3, 16, 16), np.uint8), "episode_idx": demo, "initial_frame": frame}
        | {"terminal": terminal}
        for demo in range(1000)
        for frame in range(0, 250, 10)
        for terminal in (0, 0, 1, -1)
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_replay(folder, records)
        _, baseline = timed(
            lambda: [len(pickle.loads(f.read_bytes())) for f in folder.glob("*.replay")]
        )
        seconds = {"unpickling_every_record": baseline}
        seconds["summary"] = timed(partial(rollbook.inspect, folder))[1]
        for file, case in {INDEX_FILE: "without_index", INFO_FILE: "without_either"}.items():
            (folder / file).unlink()
            seconds[case] = timed(partial(rollbook.inspect, folder))[1]
    return {case: round(value, 2) for case, value in seconds.items()}


def follows(simulator: MetaWorld, episode: rollbook.Episode, keyframes: list[int]) -> bool:
    """Steer the hand to each keyframe in a straight line, then set the gripper as it says."""
    state, closed = simulator.reset(episode.seed)["state"], gripper_closed(episode)
    grip, steps = closed[0], 0
    for row in keyframes:
        target, is_last = episode.observations["state"][row, LAYOUT.hand], row == keyframes[-1]
        settling = MAX_STEPS if is_last else 10 * (closed[row] != grip)
        for waited in range(MAX_STEPS - steps):
            if waited > 60 or np.linalg.norm(target - state[LAYOUT.hand]) < 0.01:
                grip, settling = closed[row], settling - 1
                if settling < 0:
                    break
            push = 25 * (target - state[LAYOUT.hand])
            action = np.r_[push / max(1, np.abs(push).max()), 1 if grip else -1]
            observation, _, success, *_ = simulator.step(action.astype(np.float32))
            state, steps = observation["state"], steps + 1
            if success:
                return True
    return False


def keyframe_figures() -> dict[str, object]:
    counts, outcomes = [], {"with_corners": [], "gripper_and_stops_only": []}
    for task in MT50:
        attempts = map(Demonstrator(task, rollbook.CollectConfig(), ["-"]), range(EPISODES))
        simulator = MetaWorld(task)
        for episode in (each for each in attempts if each.success):
            hand = episode.observations["state"][:, LAYOUT.hand]
            tolerance = rollbook.ReplayConfig().path_tolerance
            counts.append(len(find_keyframes(episode, hand, tolerance)))
            for results, metres in zip(outcomes.values(), (tolerance, np.inf), strict=True):
                results.append(follows(simulator, episode, find_keyframes(episode, hand, metres)))
    rates = {case: round(np.mean(results), 3) for case, results in outcomes.items()}
    return {"demos": len(counts), "mean_keyframes": round(np.mean(counts), 1), "success": rates}


if __name__ == "__main__":
    publish("replay", {"seconds": summary_seconds(), "keyframes": keyframe_figures()})
