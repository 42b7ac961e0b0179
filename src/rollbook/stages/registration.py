"""The built-in stages."""

from rollbook.core.registry import STAGES
from rollbook.stages.collect import COLLECT
from rollbook.stages.derive import DERIVE
from rollbook.stages.evaluate import EVALUATE, EVALUATE_OFFLINE, EVALUATE_POLICY
from rollbook.stages.export import EXPORT, EXPORT_FOR, REPAIR, WRITE
from rollbook.stages.generate import GENERATE
from rollbook.stages.pages import DATA_PAGE, OVERVIEW, PAGE, UNCHECKED_PAGE
from rollbook.stages.record import RECORD, RECORD_POLICY
from rollbook.stages.render import RENDER
from rollbook.stages.replay import REPLAY, UNPACK
from rollbook.stages.simulate import SIMULATE
from rollbook.stages.train import LAST_ROUND, TRAIN
from rollbook.stages.validate import VALIDATE


def register() -> None:
    """Register the built-in stages."""
    of_data = (COLLECT, RENDER, DERIVE, VALIDATE, REPLAY, UNPACK, EXPORT, EXPORT_FOR, WRITE, REPAIR)
    of_agents = (TRAIN, LAST_ROUND, EVALUATE, EVALUATE_OFFLINE, EVALUATE_POLICY, RECORD)
    pages = (DATA_PAGE, UNCHECKED_PAGE, PAGE, OVERVIEW)
    for stage in (*of_data, SIMULATE, GENERATE, *of_agents, RECORD_POLICY, *pages):
        STAGES.add(stage.name, stage)
