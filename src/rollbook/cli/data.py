"""Commands that make data. An option left at None takes its config's default."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rollbook.cli.options import For, Force, Json, Plugins, Workers, emit
from rollbook.core.errors import UsageError
from rollbook.core.machine import usable_cpus

StorePath = Annotated[Path, Argument(help="One task's .zarr folder.")]
OutStore = Annotated[Path, Option(help="The store to write.")]


def collect(
    task: Annotated[
        str, Argument(help="A Meta-World task, such as reach-v3, or one that a plugin registers.")
    ],
    *,
    out: OutStore,
    episodes: Annotated[
        int | None, Option(help="Number of successful episodes to gather.", show_default="10")
    ] = None,
    seed: Annotated[
        int | None, Option(help="The random seed of the episodes' starts.", show_default="0")
    ] = None,
    max_attempts: Annotated[
        int | None,
        Option(help="Number of attempts after which to give up.", show_default="20 + 5 * episodes"),
    ] = None,
    keep_failures: Annotated[
        bool, Option("--keep-failures", help="Store failed attempts too, labelled.")
    ] = False,
    noise_share: Annotated[
        float | None, Option(help="The share of attempts with action noise.", show_default="0")
    ] = None,
    noise_std: Annotated[
        float | None, Option(help="The noise's standard deviation.", show_default="0.2")
    ] = None,
    instructions: Annotated[
        Path | None,
        Option(help="A JSON file of instructions for the tasks.", show_default="the tasks' own"),
    ] = None,
    pick: Annotated[
        str | None,
        Option(
            help="Which instruction an episode gets: first, random or per_episode.",
            show_default="first",
        ),
    ] = None,
    hold_out: Annotated[
        int | None,
        Option(help="Number of a task's last instructions to keep for testing.", show_default="0"),
    ] = None,
    workers: Workers = 1,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Gather successful expert episodes of one task."""
    from rollbook.pipeline import api
    from rollbook.sim.collect_config import CollectConfig

    if noise_std is not None and noise_share is None:
        raise UsageError("--noise-std needs --noise-share, the share of attempts that get noise")
    config = CollectConfig.parse(
        {
            "episodes": episodes,
            "seed": seed,
            "max_attempts": max_attempts,
            "keep_failures": keep_failures,
            "noise": {"share": noise_share, "std": noise_std},
            "instructions": {"file": instructions, "pick": pick, "hold_out": hold_out},
        }
    )
    manifest = api.collect(task, out, config, workers=workers, force=force)
    text = "{episodes} episodes, {steps} steps; {successes} of {attempts} attempts succeeded"
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    emit(as_json, result, f"{out}: {text.format(**result)}")


def render(
    store: StorePath,
    *,
    out: OutStore,
    consumer: For = None,
    cameras: Annotated[
        str | None,
        Option(
            help="The cameras to draw, joined by commas. Meta-World has topview, corner, "
            "corner2, corner3, corner4, behindGripper and gripperPOV.",
            show_default="corner4,gripperPOV, or your task's main camera",
        ),
    ] = None,
    size: Annotated[
        str | None,
        Option(help="The frames' size in pixels: one side, or HEIGHTxWIDTH.", show_default="256"),
    ] = None,
    backend: Annotated[
        str | None,
        Option(help="The renderer: cpu, or mujoco, which needs OpenGL.", show_default="cpu"),
    ] = None,
    quality: Annotated[
        str | None,
        Option(
            help="stock draws as MuJoCo does; fast has coarser shadows and no reflections.",
            show_default="stock",
        ),
    ] = None,
    orientation: Annotated[
        str | None,
        Option(
            help="Which way up frames are stored: upright, raw or flip_vertical.",
            show_default="upright",
        ),
    ] = None,
    goal_marker: Annotated[
        str | None,
        Option(
            help="Where Meta-World's goal marker is drawn: correct, hidden or upstream.",
            show_default="correct",
        ),
    ] = None,
    layout: Annotated[
        str | None,
        Option(help="The order of a stored frame's axes: chw or hwc.", show_default="chw"),
    ] = None,
    frames: Annotated[
        str | None,
        Option(
            help="How pictures are kept: lossless, jpeg, or on_demand, which stores only their "
            "digests and draws them again when they are read.",
            show_default="lossless",
        ),
    ] = None,
    modalities: Annotated[
        str | None,
        Option(
            help="What to store, joined by commas: rgb, depth, segmentation, points.",
            show_default="rgb",
        ),
    ] = None,
    points: Annotated[
        int | None, Option(help="Number of points in the point cloud.", show_default="1024")
    ] = None,
    crop: Annotated[
        str | None,
        Option(
            metavar="X,Y,Z,X,Y,Z",
            help="The lowest and highest corner of the box that the point cloud keeps.",
        ),
    ] = None,
    settings: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A YAML file with keys of `render`, such as your own cameras or a look.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, max=256, help="Number of cores to use.", show_default="all, up to 8"),
    ] = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Copy a store, with camera frames for every step."""
    from rollbook.core.documents import read_yaml
    from rollbook.core.settings import merged
    from rollbook.pipeline import api, recipes
    from rollbook.rendering.config import RenderConfig

    flags = {
        "modalities": modalities,
        "points": {"count": points, "crop": crop},
        "cameras": cameras,
        "size": size,
        "backend": backend,
        "quality": quality,
        "orientation": orientation,
        "goal_marker": goal_marker,
        "layout": layout,
        "frames": frames,
    }
    from_file = RenderConfig.parse(read_yaml(settings) if settings else {}, str(settings))
    config = RenderConfig.parse(merged(from_file.model_dump(exclude_unset=True), _given(flags)))
    config = (
        recipes.view_of(consumer, config.model_dump(exclude_unset=True)) if consumer else config
    )
    workers = workers or min(usable_cpus(), 8)
    manifest = api.render(store, out, config, workers=workers, force=force)
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    pictures = f"{', '.join(result['cameras'])} at {config.size[0]}x{config.size[1]}"
    emit(as_json, result, f"{out}: {result['episodes']} episodes with {pictures}")


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {k: _given(v) if isinstance(v, dict) else v for k, v in flags.items() if v is not None}
