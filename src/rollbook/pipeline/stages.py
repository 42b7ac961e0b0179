"""The table of stages: the code behind each name in the DAG."""

from dataclasses import dataclass, replace

_METAWORLD = ("metaworld", "mujoco")
ATARI = ("ale-py",)
_ZARR = ("numpy", "zarr", "numcodecs")
_TORCH = ("torch", "safetensors")
_PAGES = ("av", "jinja2", "matplotlib")

# A job whose inputs are all stores never imports these, so they stay out of its key.
OUTSIDE_READERS = (
    "rollbook.formats.lerobot.reader",
    "rollbook.formats.rlds.reader",
    "rollbook.store.buffer",
    "rollbook.validation.replay",
)
# A policy from states is trained and played without a picture.
PICTURE_CODE = (
    "rollbook.loaders",
    "rollbook.rendering.cpu",
    "rollbook.rendering.mujoco_backend",
    "rollbook.rendering.renderer",
)
# Nor does validating a Meta-World store play a game.
GAME_CODE = ("rollbook.validation.games",)


@dataclass(frozen=True)
class Stage:
    """A function `(out, *inputs, **params)` that fills the folder `out` and returns a summary."""

    module: str
    function: str
    simulators: tuple[str, ...] = ()  # their versions are part of the key
    libraries: tuple[str, ...] = ()  # their versions are only recorded
    parallel: bool = False  # takes `workers`
    checks_inputs: bool = False  # reports on damaged inputs itself
    reads_exports: bool = False  # so the readers of outside formats always count for its key
    resumes: bool = False  # takes `resume`, a folder that outlives a failed try
    grows: bool = False  # takes `earlier`, its last store, and `parts`, those of a split job


_COLLECT = Stage(
    "rollbook.collection.collect", "collect", _METAWORLD, _ZARR, parallel=True, resumes=True
)
_RENDER = replace(
    _COLLECT, module="rollbook.rendering.render", function="render", libraries=(*_ZARR, "numba")
)
STAGES = {
    "collect": replace(_COLLECT, grows=True),
    "collect_part": replace(_COLLECT, function="collect_part"),
    "render": replace(_RENDER, grows=True),
    "render_part": _RENDER,
    "validate": Stage(
        "rollbook.validation.validate", "gate", _METAWORLD, _ZARR, parallel=True, checks_inputs=True
    ),
    "export": Stage("rollbook.export.rlds", "export_rlds", (), ("simplejpeg", "protobuf")),
    "export_lerobot": Stage("rollbook.export.lerobot", "export_lerobot", (), ("av", "pyarrow")),
    "export_zarr": Stage("rollbook.export.zarr", "export_zarr", (), _ZARR),
    "replay": Stage("rollbook.replay.build", "build_replay", (), ("numpy",)),
    "train": Stage(
        "rollbook.agents.bc.train",
        "train_bc",
        _METAWORLD,
        _TORCH,
        parallel=True,
        reads_exports=True,
        resumes=True,
    ),
    "evaluate": Stage(
        "rollbook.agents.bc.scoring", "evaluate_bc", _METAWORLD, _TORCH, parallel=True
    ),
    "train_dqn": Stage(
        "rollbook.agents.dqn.train", "train_dqn", ATARI, _TORCH, parallel=True, resumes=True
    ),
    "evaluate_dqn": Stage(
        "rollbook.agents.dqn.scoring", "evaluate_dqn", ATARI, _TORCH, parallel=True
    ),
    "record": Stage("rollbook.agents.dqn.recording", "record", ATARI, (*_TORCH, *_ZARR)),
    "train_maml": Stage(
        "rollbook.agents.maml.train", "train_maml", (), _TORCH, parallel=True, resumes=True
    ),
    "meta_test": Stage("rollbook.agents.maml.meta_test", "meta_test", (), _TORCH, parallel=True),
    "data_page": Stage("rollbook.reports.data_page", "write_data_page", (), _PAGES),
    "lone_page": Stage(
        "rollbook.reports.lone_page", "write_lone_page", _METAWORLD, _PAGES, checks_inputs=True
    ),
    "agent_page": Stage("rollbook.reports.agent_page", "write_agent_page", (), _PAGES),
    "meta_page": Stage("rollbook.reports.meta_page", "write_meta_page", (), _PAGES),
    "report": Stage("rollbook.reports.overview", "write_overview", (), ("jinja2",)),
}
