"""The table of stages: the code behind each name in the DAG, its version, and its rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from rollbook.core.registry import AGENTS, resolve
from rollbook.rendering.config import PICTURE_VERSION


class Rule(NamedTuple):
    """A Snakemake rule. Any job whose folder fits it runs under it, whatever its stage."""

    name: str
    folder: str  # with wildcards
    log: str  # the part of its log's name that tells its jobs apart
    is_local: bool = False  # too short to be worth a cluster job


@dataclass(frozen=True)
class Stage:
    """A function `(out, *inputs, **params)` that fills the folder `out` and returns a summary."""

    code: str  # `module:function` within rollbook, or the kind of agent whose `train` it is
    # Part of every key. Raise it whenever the same inputs and parameters give other bytes.
    version: int
    libraries: tuple[str, ...] = ()  # their versions are only recorded
    rules: tuple[Rule, ...] = ()
    parallel: bool = False  # takes `workers`
    checks_inputs: bool = False  # reports on damaged inputs itself
    # What it reads from its inputs' manifests, beside their files.
    reads_lineage: Literal["no", "views", "all"] = "no"
    resumes: bool = False  # takes `resume`, a folder that outlives a failed try
    grows: bool = False  # takes `earlier`, its last store, and `parts`, those of a split job
    is_precious: bool = False  # a finished result is kept even where it cannot be swapped in
    is_original: bool = False  # it saves what a user's program hands over, and cannot be run again

    def function(self) -> Callable[..., Any]:
        """Import it."""
        return resolve(f"rollbook.{self.code}" if ":" in self.code else AGENTS.get(self.code).train)


_ZARR = ("numpy", "zarr", "numcodecs")
_TORCH = ("torch", "safetensors")
_PAGES = ("av", "jinja2", "matplotlib")
_training = partial(Stage, is_precious=True)
_page = partial(Stage, reads_lineage="all")
_EXPORT = "data.export.export:export"
_EVALUATE = "agents.scoring:evaluate_agent"
_RUN = "{agent}/seed-{seed}"
_COLLECT = Stage("sim.collect:collect", 2, _ZARR, parallel=True, resumes=True)
_RENDER = Stage(
    "sim.render:render", PICTURE_VERSION, (*_ZARR, "numba"), parallel=True, resumes=True
)

STAGES = {
    "collect": replace(
        _COLLECT, grows=True, rules=(Rule("collect", "data/episodes/{task}.zarr", "{task}"),)
    ),
    "collect_part": replace(
        _COLLECT,
        code="sim.collect:collect_part",
        rules=(Rule("part", "data/.parts/{stage}/{task}/{start}", "{stage}/{task}-{start}"),),
    ),
    "render": replace(
        _RENDER, grows=True, rules=(Rule("render", "data/datasets/{task}.zarr", "{task}"),)
    ),
    "render_part": _RENDER,
    "derive": Stage(
        "data.transforms.derive:derive",
        2,
        _ZARR,
        (Rule("derive", "data/datasets/derived/{dataset}.zarr", "{dataset}"),),
    ),
    "validate": Stage(
        "sim.validate:gate",
        3,
        _ZARR,
        (Rule("validate", "data/validation/{store}/{name}", "{store}/{name}"),),
        parallel=True,
        checks_inputs=True,
    ),
    "replay": Stage(
        "data.replay.build:build_replay",
        2,
        ("numpy",),
        (Rule("replay", "data/replay/{task}", "{task}", is_local=True),),
    ),
    "unpack": Stage("data.replay.build:unpack_replay", 1),
    "export": Stage(
        _EXPORT,
        2,
        ("simplejpeg", "protobuf"),
        (Rule("export", "data/rlds/{dataset}", "{dataset}"),),
    ),
    "export_lerobot": Stage(
        _EXPORT,
        2,
        ("av", "pyarrow"),
        (Rule("export_lerobot", "data/lerobot/{dataset}", "{dataset}"),),
        parallel=True,
    ),
    "export_zarr": Stage(
        _EXPORT, 3, _ZARR, (Rule("export_zarr", "data/zarr/{dataset}.zarr", "{dataset}"),)
    ),
    "export_hdf5": Stage(_EXPORT, 2, ("h5py",)),
    "export_minari": Stage(_EXPORT, 2, ("h5py",)),
    "export_for": Stage("consumers.export:export_for", 2),
    "write": Stage("data.export.export:write_episodes", 2, is_precious=True, is_original=True),
    "repair": Stage("data.repair:repair", 2, checks_inputs=True),
    "export_registered": Stage(
        _EXPORT,
        2,
        rules=(Rule("export_registered", "data/exports/{format}/{dataset}", "{format}/{dataset}"),),
    ),
    "train": _training(
        "bc",
        3,
        _TORCH,
        (Rule("train", f"data/models/{_RUN}", "{agent}-{seed}"),),
        reads_lineage="views",
        parallel=True,
        resumes=True,
    ),
    "evaluate": Stage(
        _EVALUATE,
        3,
        _TORCH,
        (Rule("evaluate", "data/evaluations/{agent}/seed-{run}", "{agent}-{run}"),),
        parallel=True,
    ),
    "train_registered": _training("agents.registered:train_registered", 2, reads_lineage="views"),
    "evaluate_registered": Stage(_EVALUATE, 3, parallel=True),
    "train_command": _training("command", 2, reads_lineage="views", parallel=True),
    "last_round": Stage("pipeline.building:adopt", 1),
    "evaluate_offline": Stage("agents.scoring:evaluate_offline", 2),
    "evaluate_policy": Stage(
        "sim.evaluation.records:save_played", 3, reads_lineage="all", parallel=True
    ),
    "rollouts": Stage(
        "agents.scoring:record_rollouts",
        3,
        _ZARR,
        (
            Rule(
                "rollouts",
                f"data/recordings/{_RUN}/tasks/{{task}}/{{piece}}",
                "{agent}-{seed}/{task}-{piece}",
            ),
        ),
        parallel=True,
    ),
    "rollouts_of_policy": Stage(
        "sim.record:write_rollouts",
        3,
        _ZARR,
        reads_lineage="all",
        is_precious=True,
        is_original=True,
    ),
    "train_dqn": _training("dqn", 1, _TORCH, parallel=True, resumes=True),
    "evaluate_dqn": Stage("agents.dqn.scoring:evaluate_dqn", 3, _TORCH, parallel=True),
    "record": Stage(
        "agents.dqn.recording:record",
        2,
        (*_TORCH, *_ZARR),
        (
            Rule("record", f"data/recordings/{_RUN}/episodes.zarr", "{agent}-{seed}"),
            Rule(
                "from_recording", f"data/recordings/{_RUN}/{{part}}", "{agent}-{seed}/{part}", True
            ),
        ),
    ),
    "train_maml": _training("maml", 1, _TORCH, parallel=True, resumes=True),
    "meta_test": Stage("agents.maml.meta_test:meta_test", 2, _TORCH, parallel=True),
    "data_page": _page(
        "reports.data_page:write_data_page",
        4,
        _PAGES,
        (Rule("data_page", "reports/pages/{group}/{page}", "{group}/{page}", is_local=True),),
    ),
    "unchecked_page": _page(
        "reports.unchecked_page:write_unchecked_page", 4, _PAGES, checks_inputs=True
    ),
    "agent_page": _page(
        "reports.agent_page:write_agent_page",
        4,
        _PAGES,
        (Rule("agent_page", "reports/pages/agents/{agent}", "{agent}", is_local=True),),
    ),
    "meta_page": _page("reports.meta_page:write_meta_page", 4, _PAGES),
    "comparison_page": _page("reports.comparison_page:write_comparison_page", 4, _PAGES),
    "report": _page("reports.overview:write_overview", 4, ("jinja2",)),
}
