"""Reproducible data for robot learning. Each name below is imported when it is first used."""

import importlib
import os
from typing import Any

from rollbook.core.errors import explain_missing_dependency

__version__ = "0.1.0"
# The file of Snakemake rules, which a project's Snakefile includes.
RULES = f"{os.path.dirname(__file__)}/project/rules/all.smk"  # noqa: PTH120 - pathlib starts slowly

_NAMES_BY_MODULE = {
    "agents.bc.config": ["BcConfig", "PixelConfig"],
    "agents.contract": ["Agent"],
    "agents.dqn.config": ["DqnConfig"],
    "agents.loading": ["load_policy"],
    "agents.maml.config": ["MamlConfig", "MetaTestConfig"],
    "agents.maml.policy_files": ["meta_test"],
    "agents.registration": ["register_agent"],
    "agents.remote.client": ["RemotePolicy"],
    "agents.remote.config": ["ServerConfig"],
    "agents.remote.server": ["serve"],
    "api.datasets": ["export_dataset", "repair", "report", "write_dataset"],
    "api.episodes": ["collect", "derive", "generate", "render", "run_stage", "simulate"],
    "api.evaluation": ["evaluate", "evaluate_policy", "record"],
    "api.publishing": ["publish"],
    "api.training": ["train_agent", "train_bc", "train_dqn", "train_maml"],
    "api.viewing": ["view"],
    "artifacts.manifest": ["read_manifest"],
    "core.dataset": ["Dataset"],
    "core.episode": ["Episode"],
    "core.errors": ["DataError", "MissingPartError", "PluginError", "RollbookError", "UsageError"],
    "core.feature": ["Feature"],
    "core.plugins": ["load_plugins"],
    "core.policy": ["Policy"],
    "core.registry": [
        "register_consumer",
        "register_format",
        "register_suite",
        "register_transform",
    ],
    "core.settings": ["Settings", "setting"],
    "core.task": ["Simulator", "Task", "Transition"],
    "data.checks.config": ["ValidateConfig"],
    "data.export.config": ["ExportConfig"],
    "data.fields": ["Fields"],
    "data.formats.store.reader": ["Store"],
    "data.inspection": ["inspect", "inspect_record"],
    "data.loading.config": ["LoaderConfig"],
    "data.loading.loader": ["Loader"],
    "data.loading.windows": ["Windows"],
    "data.opening": ["open_dataset"],
    "envs.task_env": ["make_env"],
    "project.init": ["init_project"],
    "rendering.config": ["RenderConfig"],
    "rendering.stand_in": ["Renderer"],
    "replay.config": ["ReplayConfig"],
    "reports.comparison": ["compare"],
    "reports.config": ["ReportConfig"],
    "reports.lineage": ["lineage"],
    "sim.collect_config": ["CollectConfig"],
    "sim.evaluation.config": ["EvaluateConfig", "RecordConfig"],
    "sim.generate.config": ["GenerateConfig"],
    "sim.simulate.config": ["SimulateConfig"],
    "sim.validate": ["validate"],
    "stages.dataset_stage": ["DatasetStage", "register_stage"],
    "stages.derive": ["DeriveConfig"],
    "suites.atari.config": ["AtariConfig"],
    "suites.families.config": ["FamilyConfig", "register_family"],
    "suites.gymnasium.tasks": ["register_task"],
    "suites.metaworld.expert": ["ExpertPolicy"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rollbook' has no attribute {name!r}")
    with explain_missing_dependency():
        return getattr(importlib.import_module(f"rollbook.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
