import shutil

import pytest

from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import Plan
from rollbook.pipeline.source import source_digest
from rollbook.pipeline.stages import OUTSIDE_READERS, STAGES
from tests.folders import REPOSITORY

PACKAGE = REPOSITORY / "src/rollbook"


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("collection/collect.py", "Evenly spaced", "Spread evenly", set()),
        ("collection/collect.py", "Let a task's", "Have a task's", set()),
        ("collection/collect.py", "attempts += 1", "attempts += (1)", set()),
        ("collection/collect.py", "attempts += 1", "attempts += 2", {"collect"}),
        ("formats/rlds/tfrecord.py", "0xA282EAD8", "0", {"export"}),
        ("rendering/mujoco_backend.py", "= 1024", "= 512", {"render", "evaluate"}),
        ("agents/bc/blocks.py", "nn.GELU", "nn.ReLU", {"train", "evaluate"}),
        (
            "reports/templates/style.css",
            "15px",
            "16px",
            {"data_page", "agent_page", "meta_page", "report"},
        ),
        ("cli/datasets.py", "is valid", "is fine", set()),
    ],
)
def test_an_edit_reaches_the_stages_that_run_it(tmp_path, file, old, new, stages):
    copy = shutil.copytree(PACKAGE, tmp_path / "rollbook", ignore=lambda *_: ["__pycache__"])
    text = (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new))
    jobs = Plan(load_params(REPOSITORY / "params.yaml")).jobs.values()
    changed = {
        job.stage
        for job in jobs
        for module, unused in [(STAGES[job.stage].module, job.unused + OUTSIDE_READERS)]
        if source_digest(module, unused, copy) != source_digest(module, unused)
    }
    assert changed == stages
