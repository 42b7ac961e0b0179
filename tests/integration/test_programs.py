"""The training programs that install from a registry, on what `--for` gives them."""

import json
import os
import shlex
import subprocess

import numpy as np
import pytest

import rollbook
from rollbook.stages.render import config_for_consumer
from tests.folders import REPOSITORY

pytestmark = pytest.mark.slow

THEIRS = REPOSITORY / ".venv-lerobot"
TASK, STEP = "handle-press-v3", 8


def run(command, folder):
    program, *arguments = shlex.split(command)
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "MUJOCO_GL": "egl", "PYTHONPATH": ""}
    done = subprocess.run(
        [THEIRS / "bin" / program, *arguments],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def exported(consumer, episodes, folder, **options):
    rollbook.render(episodes, folder / "drawn.zarr", config_for_consumer(consumer))
    rollbook.export_dataset(
        folder / "drawn.zarr", folder / "data", consumer=consumer, options=options
    )
    return rollbook.open_dataset(folder / "data")


def test_lerobot_trains_on_what_its_environment_shows_and_is_scored_there(episodes, tmp_path):
    (texts,) = THEIRS.glob("lib/python3.12/site-packages/lerobot/**/metaworld_config.json")
    ours = exported("lerobot", episodes, tmp_path, texts=str(texts)).episode(0)
    drawn = rollbook.Store(tmp_path / "drawn.zarr").episode(0)
    np.savez(
        tmp_path / "start.npz", rand_vec=drawn.metadata["rand_vec"], actions=ours.action[:STEP]
    )
    script = shlex.quote(str(REPOSITORY / "tests/integration/readers/lerobot_picture.py"))
    run(f"python {script} {TASK} start.npz seen.npz", tmp_path)
    theirs = np.load(tmp_path / "seen.npz")
    assert ours.instruction == theirs["text"]
    # Within a millimetre: theirs is another release of Meta-World.
    np.testing.assert_allclose(ours.observations["state"][STEP], theirs["agent_pos"], atol=1e-3)
    error = np.mean((theirs["pixels"].astype(float) - drawn.frames["corner2"][STEP]) ** 2)
    assert 10 * np.log10(255**2 / error) > 38

    run(
        "lerobot-train --dataset.repo_id=local/data --dataset.root=data --output_dir=run"
        " --dataset.video_backend=pyav --policy.type=act --policy.push_to_hub=false"
        " --policy.pretrained_backbone_weights=null --policy.dim_model=32 --trackio.enable=false"
        " --policy.dim_feedforward=32 --steps=2 --batch_size=2 --num_workers=0",
        tmp_path,
    )
    policy = "run/checkpoints/last/pretrained_model"
    inputs = json.loads((tmp_path / policy / "config.json").read_text())["input_features"]
    shapes = {key: each["shape"] for key, each in inputs.items()}
    assert shapes == {"observation.state": [4], "observation.image": [3, 480, 480]}
    run(
        f"lerobot-eval --policy.path={policy} --env.type=metaworld --env.task={TASK}"
        " --eval.n_episodes=1 --eval.batch_size=1 --eval.max_episode_steps=5"
        " --eval.use_async_envs=false --output_dir=scores",
        tmp_path,
    )
    scores = json.loads((tmp_path / "scores/eval_info.json").read_text())["overall"]
    assert scores["n_episodes"] == 1


def test_robomimic_trains_from_the_config_beside_the_data(episodes, tmp_path):
    exported("robomimic", episodes, tmp_path)
    config = json.loads((tmp_path / "data/config.json").read_text())
    config["experiment"] |= {"epoch_every_n_steps": 2, "save": {"every_n_epochs": 1}}
    config["train"] = {"num_epochs": 1, "batch_size": 4, "output_dir": str(tmp_path / "run")}
    (tmp_path / "short.json").write_text(json.dumps(config))
    train = "python -m robomimic.scripts.train --config short.json --dataset data/demo.hdf5"
    printed = run(train, tmp_path)
    assert "finished run successfully" in printed, printed
    assert len(list(tmp_path.glob("run/*/*/models/model_epoch_1.pth"))) == 1
