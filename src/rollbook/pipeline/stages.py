"""The table of stages: the code behind each name in the DAG."""

from dataclasses import dataclass

_METAWORLD = ("metaworld", "mujoco")
_ZARR = ("numpy", "zarr", "numcodecs")

# A job whose inputs are all stores never imports these, so they stay out of its key.
OUTSIDE_READERS = (
    "rollbook.formats.lerobot.reader",
    "rollbook.formats.rlds.reader",
    "rollbook.store.buffer",
)


@dataclass(frozen=True)
class Stage:
    """A function `(out, *inputs, **params)` that fills the folder `out` and returns a summary."""

    module: str
    function: str
    simulators: tuple[str, ...] = ()  # their versions are part of the key
    libraries: tuple[str, ...] = ()  # their versions are only recorded
    parallel: bool = False  # takes `workers`
    checks_inputs: bool = False  # reports on damaged inputs itself


STAGES = {
    "collect": Stage("rollbook.collection.collect", "collect", _METAWORLD, _ZARR, parallel=True),
    "render": Stage(
        "rollbook.rendering.render", "render", _METAWORLD, (*_ZARR, "numba"), parallel=True
    ),
    "validate": Stage(
        "rollbook.validation.validate", "gate", _METAWORLD, _ZARR, parallel=True, checks_inputs=True
    ),
    "export": Stage("rollbook.export.rlds", "export_rlds", (), ("simplejpeg", "protobuf")),
    "export_lerobot": Stage("rollbook.export.lerobot", "export_lerobot", (), ("av", "pyarrow")),
    "export_zarr": Stage("rollbook.export.zarr", "export_zarr", (), _ZARR),
    "train": Stage("rollbook.agents.bc.train", "train_bc", (), ("torch", "safetensors")),
    "evaluate": Stage(
        "rollbook.agents.scoring", "evaluate_checkpoint", _METAWORLD, ("torch",), parallel=True
    ),
    "report": Stage("rollbook.reports.metrics", "write_metrics", (), ("scipy",)),
}
