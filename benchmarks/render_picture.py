"""The cpu back end's picture against `env.render()`: PSNR, and each object's own pixels."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

os.environ.setdefault("MUJOCO_GL", "egl")

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_rendering import OffScreenViewer
from PIL import Image, ImageDraw
from record import ROOT, close_stock, publish

from rollbook.core.episode import Array
from rollbook.rendering.backend import Backend
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.pose import Pose
from rollbook.rendering.renderer import make_renderer
from rollbook.sim.collect import Demonstrator
from rollbook.sim.collect_config import CollectConfig
from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.suites.metaworld.tasks import CAMERAS, MT50

OTHER_SIZES = ((64, 64), (84, 84), (180, 320), (301, 199), (480, 640))
TASKS_AT_OTHER_SIZES = MT50[4::15]
# A shape counts as in view if it has these pixels, and taking it away changes them by this much.
LEAST_PIXELS, LEAST_CONTRAST = 3, 10


Share = tuple[float, str]


class Pair(NamedTuple):
    """One state, drawn by both."""

    task: str
    camera: str
    stock: Array
    ours: Array

    @property
    def psnr(self) -> float:
        """In decibels."""
        error = np.mean((self.stock.astype(float) - self.ours) ** 2)
        return float(10 * np.log10(255**2 / max(error, 1e-3)))


def compare(task: str, size: tuple[int, int], shapes: list[Share] | None = None) -> Iterator[Pair]:
    """Draw the start, middle and end of an episode. Add each shape's error share to `shapes`."""
    episode = Demonstrator(task, CollectConfig(), [""])(0)
    simulator = MetaWorld(task)
    env, model = simulator.env, simulator.model
    env.render_mode, env.mujoco_renderer.height, env.mujoco_renderer.width = "rgb_array", *size
    model.vis.global_.offheight, model.vis.global_.offwidth = size
    simulator.reset(episode.seed)
    with closing(make_renderer(model, RenderConfig(cameras=CAMERAS, size=size))) as renderer:
        for step in range(len(episode) + 1):
            if step in (0, len(episode) // 2, len(episode)):
                ours, pairs, masks = renderer.draw([Pose.of(simulator.data)]), [], []
                for env.mujoco_renderer.camera_id, camera in enumerate(CAMERAS):
                    pairs.append(Pair(task, camera, env.render().copy(), ours[camera][0]))
                    masks.append(segment(env.mujoco_renderer.viewer))
                if shapes is not None:
                    shapes += error_shares(simulator, renderer, pairs, masks)
                yield from pairs
            if step < len(episode):
                simulator.step(episode.action[step])
    close_stock(env)


def segment(viewer: OffScreenViewer) -> dict[tuple[int, int], Array]:
    """Ask the stock renderer which pixels of its last picture belong to which shape."""
    flags = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
    colours = np.empty((viewer.viewport.height, viewer.viewport.width, 3), np.uint8)
    viewer.scn.flags[flags] = True
    mujoco.mjr_render(viewer.viewport, viewer.scn, viewer.con)
    mujoco.mjr_readPixels(colours, None, viewer.viewport, viewer.con)
    viewer.scn.flags[flags] = False
    geoms = viewer.scn.geoms[: viewer.scn.ngeom]
    return {(g.objtype, g.objid): colours[::-1, :, 0] == g.segid + 1 for g in geoms}


def error_shares(
    simulator: MetaWorld, renderer: Backend, pairs: list[Pair], masks: list[dict]
) -> Iterator[Share]:
    """For each object and marker in view: our error on its pixels, over the error without it.

    A shape that we do not draw would score 1.
    """
    model = simulator.model
    for kind, index in masks[0]:
        is_site = kind == mujoco.mjtObj.mjOBJ_SITE
        if not is_site and model.geom_bodyid[index] <= model.body("hand").id:
            continue  # the room and the arm
        pose = Pose.of(simulator.data)
        (pose.site_xpos if is_site else pose.geom_xpos)[index] = (0, 0, -1e4)
        without = renderer.draw([pose])
        for pair, by_shape in zip(pairs, masks, strict=True):
            mask = by_shape[kind, index]
            if mask.sum() >= LEAST_PIXELS:
                stock = pair.stock[mask].astype(float)
                contrast = np.abs(without[pair.camera][0][mask] - stock).mean()
                error = np.abs(pair.ours[mask] - stock).mean()
                if contrast >= LEAST_CONTRAST:
                    name = mujoco.mj_id2name(model, kind, index) or f"geom {index}"
                    where = f"{pair.task} {pair.camera}: {name}, {mask.sum()} pixels"
                    yield float(error / contrast), where


def summarise(pairs: list[Pair]) -> dict[str, object]:
    views = defaultdict(list)
    for pair in pairs:
        views[f"{pair.task} {pair.camera}"].append(pair.psnr)
    worst = min(views, key=lambda view: np.mean(views[view]))
    return {
        "frames": len(pairs),
        "mean_psnr": round(np.mean([pair.psnr for pair in pairs]), 1),
        "worst_task_and_camera": worst,
        "its_psnr": round(np.mean(views[worst]), 1),
        "worst_frame_psnr": round(min(pair.psnr for pair in pairs), 1),
    }


def save_worst(pairs: list[Pair]) -> None:
    """Show the worst frame of four cameras: stock, ours, and their difference times eight."""
    columns = []
    for camera in ("corner3", "corner4", "behindGripper", "gripperPOV"):
        pair = min((pair for pair in pairs if pair.camera == camera), key=lambda pair: pair.psnr)
        difference = (8 * np.abs(pair.stock.astype(int) - pair.ours)).clip(0, 255).astype(np.uint8)
        frames = np.stack([pair.stock, pair.ours, difference])
        frames = frames[:, ::-1, ::-1] if camera in MetaWorld.upside_down else frames
        column = Image.fromarray(np.concatenate(frames))
        labels = (f"stock: {pair.task}", f"cpu: {camera}", f"8 x difference: {pair.psnr:.1f} dB")
        for row, label in enumerate(labels):
            place = (4, 4 + row * len(difference))
            ImageDraw.Draw(column).text(place, label, font_size=13, stroke_width=2, stroke_fill=0)
        columns.append(column)
    Image.fromarray(np.hstack(columns)).save(ROOT / "docs/renderer.jpg", quality=90, subsampling=0)


def main() -> None:
    shares: list[Share] = []
    pairs = [pair for task in MT50 for pair in compare(task, (256, 256), shares)]
    save_worst(pairs)
    figures: dict[str, object] = {"256x256": summarise(pairs)}
    figures["objects_and_markers"] = {
        "views": len(shares),
        "median_error_share": round(np.median([share for share, _ in shares]), 3),
        "worst_error_share": round(max(shares)[0], 3),
        "worst": max(shares)[1],
    }
    for size in OTHER_SIZES:
        pairs = [pair for task in TASKS_AT_OTHER_SIZES for pair in compare(task, size)]
        figures[f"{size[0]}x{size[1]}"] = summarise(pairs)
    publish("render_picture", figures)


if __name__ == "__main__":
    main()
