"""Reproducible data for robot learning. Each name below is imported when it is first used."""

import importlib
from typing import Any

from rollbook.core.errors import needing_parts

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "agents.bc.config": ["BcConfig", "PixelConfig"],
    "agents.dqn.config": ["DqnConfig", "RecordConfig"],
    "agents.loading": ["load_policy"],
    "agents.maml.config": ["MamlConfig", "MetaTestConfig"],
    "agents.maml.policy_files": ["meta_test"],
    "agents.remote.client": ["RemotePolicy"],
    "agents.remote.config": ["ServerConfig"],
    "agents.remote.server": ["serve"],
    "core.dataset": ["Dataset"],
    "core.episode": ["Episode"],
    "core.errors": ["DataError", "MissingPartError", "PluginError", "RollbookError", "UsageError"],
    "core.family_config": ["FamilyConfig"],
    "core.feature": ["Feature"],
    "core.games": ["AtariConfig"],
    "core.manifest": ["read_manifest"],
    "core.plugins": ["load_plugins"],
    "core.policy": ["Policy"],
    "core.registry": [
        "register_agent",
        "register_consumer",
        "register_format",
        "register_suite",
        "register_transform",
    ],
    "core.task": ["Simulator", "Task", "Transition"],
    "data.checks.config": ["ValidateConfig"],
    "data.export.config": ["ExportConfig"],
    "data.fields": ["Fields"],
    "data.inspection": ["inspect", "inspect_record"],
    "data.loading.config": ["LoaderConfig"],
    "data.loading.loader": ["Loader"],
    "data.loading.windows": ["Windows"],
    "data.opening": ["open_dataset"],
    "data.replay.config": ["ReplayConfig"],
    "data.store.reader": ["Store"],
    "pipeline.api": [
        *("collect", "render", "train_agent", "train_bc", "train_dqn", "train_maml"),
    ],
    "pipeline.playing": ["evaluate", "evaluate_policy", "record"],
    "pipeline.converting": ["export_dataset", "repair", "report", "write_dataset"],
    "pipeline.project": ["init_project"],
    "pipeline.viewing": ["view"],
    "rendering.config": ["RenderConfig"],
    "rendering.stand_in": ["Renderer"],
    "reports.comparison": ["compare"],
    "reports.config": ["ReportConfig"],
    "reports.lineage": ["lineage"],
    "sim.collect_config": ["CollectConfig"],
    "sim.evaluation.config": ["EvaluateConfig"],
    "sim.validate": ["validate"],
    "suites.gymnasium.tasks": ["register_task"],
    "suites.metaworld.expert": ["ExpertPolicy"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rollbook' has no attribute {name!r}")
    with needing_parts():
        return getattr(importlib.import_module(f"rollbook.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
