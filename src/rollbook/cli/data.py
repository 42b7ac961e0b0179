"""Commands that make data. An option left at None takes its config's default."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rollbook.cli.options import Force, Json, Workers, emit
from rollbook.core.errors import UsageError
from rollbook.core.machine import usable_cpus

StorePath = Annotated[Path, Argument(help="One task's .zarr folder.")]
OutStore = Annotated[Path, Option(help="The store to write.")]


def collect(
    task: Annotated[str, Argument(help="A Meta-World task, such as reach-v3.")],
    *,
    out: OutStore,
    episodes: Annotated[int | None, Option(help="Successes to gather.", show_default="10")] = None,
    seed: Annotated[int | None, Option(help="Fixes every start.", show_default="0")] = None,
    max_attempts: Annotated[
        int | None, Option(help="Give up after these.", show_default="20 + 5 * episodes")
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
        Path | None, Option(help="A JSON file of wordings.", show_default="built in")
    ] = None,
    pick: Annotated[
        str | None,
        Option(help="Which wording: first, random or per_episode.", show_default="first"),
    ] = None,
    hold_out: Annotated[
        int | None, Option(help="The last wordings, which no episode gets.", show_default="0")
    ] = None,
    workers: Workers = 1,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Gather successful expert episodes of one task."""
    from rollbook.collection.config import CollectConfig
    from rollbook.pipeline import standalone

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
    manifest = standalone.collect(task, out, config, workers=workers, force=force)
    text = "{episodes} episodes, {steps} steps; {successes} of {attempts} attempts succeeded"
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    emit(as_json, result, f"{out}: {text.format(**result)}")


def render(
    store: StorePath,
    *,
    out: OutStore,
    cameras: Annotated[
        str | None,
        Option(
            help="Any of topview, corner, corner2, corner3, corner4, behindGripper, gripperPOV.",
            show_default="corner4,gripperPOV",
        ),
    ] = None,
    size: Annotated[
        str | None, Option(help="One side, or HEIGHTxWIDTH.", show_default="256")
    ] = None,
    backend: Annotated[str | None, Option(help="cpu or mujoco.", show_default="cpu")] = None,
    quality: Annotated[str | None, Option(help="stock or fast.", show_default="stock")] = None,
    orientation: Annotated[
        str | None, Option(help="upright, raw or flip_vertical.", show_default="upright")
    ] = None,
    goal_marker: Annotated[
        str | None, Option(help="correct, hidden or upstream.", show_default="correct")
    ] = None,
    layout: Annotated[str | None, Option(help="chw or hwc.", show_default="chw")] = None,
    workers: Annotated[
        int | None, Option(min=1, max=256, help="Cores to use.", show_default="all, up to 8")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Copy a store, with camera frames for every step."""
    from rollbook.pipeline import standalone
    from rollbook.rendering.config import RenderConfig

    config = RenderConfig.parse(
        {
            "cameras": cameras,
            "size": size,
            "backend": backend,
            "quality": quality,
            "orientation": orientation,
            "goal_marker": goal_marker,
            "layout": layout,
        }
    )
    workers = workers or min(usable_cpus(), 8)
    manifest = standalone.render(store, out, config, workers=workers, force=force)
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    pictures = f"{', '.join(config.cameras)} at {config.size[0]}x{config.size[1]}"
    emit(as_json, result, f"{out}: {result['episodes']} episodes with {pictures}")
