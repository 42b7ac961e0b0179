"""How often moving from keyframe to keyframe achieves the task, over MT50."""

import numpy as np
from record import publish

import rollbook
from rollbook.replay.keyframes import Route, route_of
from rollbook.sim.collect import Demonstrator
from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.suites.metaworld.tasks import MAX_STEPS, MT50, STATE_PARTS

EPISODES = 5


def follows(simulator: MetaWorld, episode: rollbook.Episode, route: Route) -> bool:
    """Steer the hand to each keyframe in a straight line, then set the gripper as it says."""
    state, (keyframes, _, closed) = simulator.reset(episode.seed)["state"], route
    grip, steps = closed[0], 0
    for row in keyframes:
        target, is_last = (
            episode.observations["state"][row, STATE_PARTS["hand"]],
            row == keyframes[-1],
        )
        settling = MAX_STEPS if is_last else 10 * (closed[row] != grip)
        for waited in range(MAX_STEPS - steps):
            if waited > 60 or np.linalg.norm(target - state[STATE_PARTS["hand"]]) < 0.01:
                grip, settling = closed[row], settling - 1
                if settling < 0:
                    break
            push = 25 * (target - state[STATE_PARTS["hand"]])
            action = np.r_[push / max(1, np.abs(push).max()), 1 if grip else -1]
            observation, _, success, *_ = simulator.step(action.astype(np.float32))
            state, steps = observation["state"], steps + 1
            if success:
                return True
    return False


def keyframe_figures() -> dict[str, object]:
    results = {"grasps": [], "commands": []}
    for task in MT50:
        attempts = map(Demonstrator(task, rollbook.CollectConfig(), ["-"]), range(EPISODES))
        simulator = MetaWorld(task)
        for episode in (each for each in attempts if each.success):
            for rule, found in results.items():
                route = route_of(episode, rollbook.ReplayConfig(keyframes=rule))
                found.append((follows(simulator, episode, route), len(route.keyframes)))
    names = ("success", "mean_keyframes")
    return {
        rule: {"demos": len(found), **dict(zip(names, np.mean(found, 0).round(3), strict=True))}
        for rule, found in results.items()
    }


if __name__ == "__main__":
    publish("keyframes", keyframe_figures())
