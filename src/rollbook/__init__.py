"""Reproducible data for robot learning. Each name below is imported when it is first used."""

import importlib
from typing import Any

_NAMES_BY_MODULE = {
    "agents.loading": ["load_policy"],
    "agents.dqn.config": ["DqnConfig", "RecordConfig"],
    "agents.maml.config": ["MamlConfig", "MetaTestConfig"],
    "envs.meta.config": ["FamilyConfig"],
    "envs.atari.config": ["AtariConfig"],
    "agents.bc.config": ["BcConfig", "PixelConfig"],
    "collection.config": ["CollectConfig"],
    "core.dataset": ["Dataset"],
    "core.episode": ["Episode"],
    "core.errors": ["DataError", "RollbookError", "UsageError"],
    "core.manifest": ["read_manifest"],
    "core.policy": ["Policy"],
    "datasets.inspection": ["inspect", "inspect_record"],
    "envs.metaworld.expert": ["ExpertPolicy"],
    "datasets.opening": ["open_dataset"],
    "evaluation.config": ["EvaluateConfig"],
    "export.config": ["ExportConfig"],
    "loaders.config": ["LoaderConfig"],
    "loaders.loader": ["Loader"],
    "pipeline.project": ["init_project"],
    "pipeline.standalone": ["collect", "export_dataset", "render", "report"],
    "pipeline.standalone_agents": [
        "evaluate",
        "evaluate_policy",
        "record",
        "train_bc",
        "train_dqn",
    ],
    "pipeline.standalone_meta": ["meta_test", "train_maml"],
    "rendering.config": ["RenderConfig"],
    "replay.config": ["ReplayConfig"],
    "reports.config": ["ReportConfig"],
    "reports.lineage": ["lineage"],
    "store.reader": ["Store"],
    "validation.config": ["ValidateConfig"],
    "validation.validate": ["validate"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rollbook' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rollbook.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
