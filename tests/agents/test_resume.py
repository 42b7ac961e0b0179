import signal
import subprocess
import sys

import pytest

import rollbook
from tests.folders import contents

# Saves after every step, and is killed outright in the middle of the twelfth.
KILLED = """
import os, signal, sys
import rollbook
from rollbook.agents import snapshot
from rollbook.agents.bc import train
snapshot.SECONDS_BETWEEN = 0
train._one_cycle = lambda step, steps, real=train._one_cycle: (
    os.kill(os.getpid(), signal.SIGKILL) if step == 12 else real(step, steps)
)
rollbook.train_bc([sys.argv[1]], sys.argv[2], rollbook.BcConfig.model_validate_json(sys.argv[3]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"inputs": "pixels", "batch_size": 8, "pixels": {"size": 16, "channels": 4}},
        {"head": "flow", "input_noise": 0.1},
    ],
    ids=["state", "pixels", "flow"],
)
def test_training_goes_on_after_a_kill_to_the_same_bytes(exports, tmp_path, capsys, options):
    config, data = rollbook.BcConfig(steps=25, width=16, depth=1, **options), exports["rlds"]
    arguments = [data, tmp_path / "resumed", config.model_dump_json()]
    assert subprocess.call([sys.executable, "-c", KILLED, *arguments]) == -signal.SIGKILL
    assert not (tmp_path / "resumed").exists()
    for name in ("whole", "resumed"):
        rollbook.train_bc([data], tmp_path / name, config)
    assert capsys.readouterr().err.count("resuming after step 11") == 1
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "whole"]
