"""`rollbook.Renderer` against `mujoco.Renderer` on other people's scenes: pictures and CPU time.

robosuite is left out unless it is installed.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

os.environ.setdefault("MUJOCO_GL", "egl")

import gymnasium as gym
import gymnasium_robotics
import mujoco
import numpy as np
from PIL import Image, ImageDraw
from record import ROOT, publish

import rollbook

GYMNASIUM = (
    *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedDoublePendulum"),
    *("InvertedPendulum", "Pusher", "Reacher", "Swimmer", "Walker2d"),
)
FETCH = ("FetchReach", "FetchPush", "FetchSlide", "FetchPickAndPlace")
SIDE, FRAMES = 256, 8


def scenes() -> Iterator[tuple[str, str, Any, Any, Callable[[], object]]]:
    """Yield the suite, the name, the model, its data, and a function that takes a random step."""
    gym.register_envs(gymnasium_robotics)
    for suite, names, version in (("Gymnasium", GYMNASIUM, 5), ("Fetch", FETCH, 4)):
        for name in names:
            env = gym.make(f"{name}-v{version}").unwrapped
            env.reset(seed=0)
            env.action_space.seed(0)
            yield suite, name, env.model, env.data, lambda e=env: e.step(e.action_space.sample())
    with contextlib.suppress(ModuleNotFoundError):
        import robosuite

        rng = np.random.default_rng(0)
        for name in ("Lift", "PickPlaceCan"):
            env = robosuite.make(
                name, robots="Panda", has_offscreen_renderer=False, use_camera_obs=False, seed=0
            )
            step = lambda e=env: e.step(rng.uniform(*e.action_spec))  # noqa: E731
            yield "robosuite", name, env.sim.model._model, env.sim.data._data, step


def psnr(first: np.ndarray, second: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / max(np.mean((first.astype(float) - second) ** 2), 1e-3)))


def measure(model: Any, data: Any, step: Callable[[], object]) -> tuple[dict[str, float], Any]:
    """Draw the free camera and all of the model's. The first frame of each is not timed."""
    model.vis.global_.offwidth = model.vis.global_.offheight = SIDE
    seconds, pairs, agreeing = np.zeros(2), [], []
    with mujoco.Renderer(model, SIDE, SIDE) as stock, rollbook.Renderer(model, SIDE, SIDE) as ours:
        for frame in range(FRAMES):
            step()
            for camera in range(-1, model.ncam):
                colours, depths = [], []
                for number, renderer in enumerate((stock, ours)):
                    start = time.process_time()
                    renderer.update_scene(data, camera)
                    colours.append(renderer.render())
                    seconds[number] += (time.process_time() - start) * (frame > 0)
                    if frame == FRAMES - 1:
                        renderer.enable_depth_rendering()
                        depths.append(renderer.render())
                        renderer.disable_depth_rendering()
                pairs.append(colours)
                if depths:
                    around = np.lib.stride_tricks.sliding_window_view(
                        np.pad(depths[0], 1, "edge"), (3, 3)
                    )
                    is_smooth = np.ptp(around, axis=(2, 3)) < 0.03 * depths[0]
                    agreeing.append((np.abs(depths[0] - depths[1]) < 1e-3)[is_smooth])
    scores = [psnr(*pair) for pair in pairs]
    figures = {
        "psnr": round(psnr(*np.swapaxes(pairs, 0, 1)), 1),
        "worst_frame_psnr": round(min(scores), 1),
        "depth_within_1_mm": round(float(np.concatenate(agreeing).mean()), 4),
        "ms_a_frame": round(1000 * seconds[1] / (len(pairs) - model.ncam - 1), 2),
        "speed_ratio": round(seconds[0] / seconds[1], 1),
    }
    return figures, pairs[int(np.argmin(scores))]


def main() -> None:
    figures, worst = {}, {}
    for suite, name, *scene in scenes():
        figures[name], pair = measure(*scene)
        if suite not in worst or psnr(*pair) < psnr(*worst[suite][1]):
            worst[suite] = name, pair
    rows = []
    for name, (stock, ours) in worst.values():
        gap = (8 * np.abs(stock.astype(int) - ours)).clip(0, 255).astype(np.uint8)
        rows.append(row := Image.fromarray(np.hstack([stock, ours, gap])))
        for column, label in enumerate(
            (f"MuJoCo: {name}", "rollbook", f"8 x difference: {psnr(stock, ours):.1f} dB")
        ):
            ImageDraw.Draw(row).text(
                (4 + column * SIDE, 4), label, font_size=13, stroke_width=2, stroke_fill=0
            )
    Image.fromarray(np.vstack(rows)).save(ROOT / "docs/scenes.jpg", quality=90, subsampling=0)
    median = float(np.median([each["speed_ratio"] for each in figures.values()]))
    publish("render_scenes", {"median_speed_ratio": median, **figures})


if __name__ == "__main__":
    main()
