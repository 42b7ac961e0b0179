"""LIBERO as its users meet it: a suite's folder as a source, and policies across a websocket."""

import json
import os
import subprocess
from contextlib import chdir
from pathlib import Path

import h5py
import numpy as np
import pytest

import rollbook
from rollbook.agents.remote.wire import pack, unpack
from rollbook.core.tables import read_csv
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.simulators import describe_simulator, difference_of
from rollbook.suites.libero import messages
from tests.agents.test_serving import served as served_by_rollbook
from tests.extending.test_resuming_servers import served
from tests.folders import REPOSITORY
from tests.pipeline.running import run
from tests.suites.libero import stock
from tests.suites.libero.demos import IDLE, write_demos

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("assets")]

SOUP, TEXT = "libero-object-0", "pick up the alphabet soup and place it in the basket"
PARAMS = """\
tasks: []
sources:
  people:
    path: libero_object
    simulate: {mode: actions}
    export:
      formats: []
      for: {openvla: &small {render: {size: 32}}, openpi: *small, lerobot: *small}
report: {episodes: 1}
"""


@pytest.fixture(scope="module")
def project(assets, tmp_path_factory):
    root = tmp_path_factory.mktemp("libero")
    for number in (0, 5):
        write_demos(root / "libero_object", number)
    with chdir(root):
        run(PARAMS, until=None)
    return root


@pytest.fixture(scope="module")
def frames(project):
    (path,) = project.glob("data/**/*libero_object_0*.zarr/data/agentview")
    return path.parents[1]


@pytest.mark.parametrize(
    ("program", "names"),
    [
        ("openvla", ("observation/image", "observation/wrist_image")),
        ("openpi", ("image", "wrist_image")),
        ("lerobot", ("image", "image2")),
    ],
)
def test_each_program_gets_the_successes_turned_and_without_idle_steps(
    project, frames, program, names
):
    dataset = rollbook.open_dataset(project / f"data/exports/for_{program}/people")
    assert len(dataset) == 2
    episode, source = dataset.episode(0), rollbook.Store(frames).episode(0)
    kept = np.delete(np.arange(len(source)), IDLE)
    assert episode.instruction == TEXT
    np.testing.assert_array_equal(episode.action, source.action[kept].astype("f4"), strict=True)
    assert tuple(episode.frames) == names
    for name, camera in zip(names, stock.CAMERAS, strict=True):
        opengls = source.frames[camera][kept, ::-1]
        errors = [
            np.abs(episode.frames[name] - opengls[:, ::down, ::across].astype(int)).mean()
            for down, across in ((-1, -1), (-1, 1), (1, -1), (1, 1))
        ]
        assert errors[0] < min(errors[1:]) / 1.5
    (path,) = project.glob("libero_object/*soup*")
    with h5py.File(path) as file:  # whose observations are those after each action
        recorded = [file[f"data/demo_0/obs/{key}"][:19] for key in ("ee_states", "gripper_states")]
        fingers = file["data/demo_0/states"][:20, 8:10]
    # The file's sensors lag its states by a substep, and the hand goes 0.01 in a step.
    np.testing.assert_allclose(episode.observations["state"][1:20], np.hstack(recorded), atol=1e-3)
    np.testing.assert_allclose(episode.observations["state"][:20, 6:], fingers, atol=1e-6)


def test_the_exports_have_their_programs_own_keys(project):
    exports = project / "data/exports"
    openpi, lerobot = (
        json.loads((exports / f"for_{name}/people/meta/info.json").read_text())["features"]
        for name in ("openpi", "lerobot")
    )
    assert {"image", "wrist_image", "state", "actions"} <= openpi.keys()
    cameras = {"observation.images.image", "observation.images.image2"}
    assert cameras | {"observation.state", "action"} <= lerobot.keys()
    assert lerobot["observation.state"]["shape"] == openpi["state"]["shape"] == [8]
    (path,) = exports.glob("for_openvla/people/*/features.json")
    for key in ("image", "wrist_image", "state", "joint_state", "language_instruction"):
        assert f'"{key}"' in path.read_text()


def test_a_folder_of_several_tasks_needs_one_to_be_named(project, tmp_path):
    with pytest.raises(rollbook.UsageError, match="libero-object-0, libero-object-5 with --task"):
        rollbook.simulate(project / "libero_object", tmp_path / "store")


def carry_the_soup(connection):
    """Answer as a model under openpi's server would, with ten actions of which five are played."""
    connection.send(pack({}))
    places = {"soup_pos": np.array([-0.12, -0.24, 0.04]), "basket_pos": np.array([0, 0.26, 0])}
    script = stock.Carrying(places, "soup", "basket")
    for number, frame in enumerate(connection):
        message = unpack(frame)
        assert message["observation/wrist_image"].shape == (224, 224, 3)
        assert message["prompt"] == TEXT
        action = script(message["observation/state"][:3], 5 * number) * [*[0.8] * 6, 1]
        connection.send(pack({"actions": [action] * 5 + [np.ones(7)] * 5}))


@pytest.mark.usefixtures("in_tmp_path")
def test_a_server_is_scored_in_a_project_with_its_protocol_on_the_page():
    with served(carry_the_soup) as address:
        entry = {"kind": "server", "url": address, "tasks": [SOUP]}
        entry["evaluate"] = {"protocol": "openpi", "episodes": 2}
        run(json.dumps({"tasks": [], "agents": {"pi": entry}}), until=None)
    (folder,) = {path.parent for path in Path("data").glob("**/scores.json")}
    scores = json.loads((folder / "scores.json").read_text())
    assert (scores["success"], scores["protocol"], scores["mujoco"]) == (1, "openpi", "3.3.0")
    assert (folder / read_csv(folder / "episodes.csv")[0]["video"]).stat().st_size
    page = Path("reports/pages/agents/pi/index.html").read_text()
    assert "Protocol: <code>openpi</code>, on MuJoCo 3.3.0" in page
    tested = json.loads((folder / "tested.json").read_text())["simulators"][SOUP]
    other = describe_simulator(SOUP, {"protocol": "openvla"})
    assert difference_of(tested, other) == "`protocol` is 'openpi' and 'openvla'"


class ByThePicture:
    def reset(self, task):
        pass

    def act(self, observations):
        levels = observations["agentview_rgb"].reshape(len(observations["prompt"]), -1).sum(axis=1)
        return np.sin(levels[:, None] + np.arange(7))


def test_the_result_depends_on_neither_workers_batches_nor_the_order_of_the_tasks():
    def played(tasks, workers, batch_size):
        config = rollbook.EvaluateConfig(protocol="libero", episodes=3, batch_size=batch_size)
        evaluation = Evaluation({task: [""] for task in tasks}, config, max_steps=3)
        results = play(ByThePicture, evaluation, workers)
        return {(each.task, each.episode): (each.start, each.actions.tolist()) for each in results}

    tasks = ["libero-10-2", "libero-10-8"]
    assert played(tasks, 1, 3) == played(tasks[::-1], 2, 1)


CLIENT = """
import json, sys
import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy
client, sent, answers = WebsocketClientPolicy(sys.argv[1]), np.load(sys.argv[2]), []
for row in range(len(sent["state"])):
    message = {f"observation/{key}": rows[row] for key, rows in sent.items()}
    answers.append(client.infer({**message, "prompt": sys.argv[3]})["actions"].tolist())
print(json.dumps(answers))
"""


def test_openpis_client_gets_whole_chunks_over_many_episodes_on_one_connection(frames, tmp_path):
    config = rollbook.BcConfig(inputs="pixels", steps=2, window=2, pixels={"size": 32})
    rollbook.train_bc([frames], tmp_path / "model", config)
    episode, rows = rollbook.Store(frames).episode(0), [0, 5, 10, 15, 20, 25, 30] * 2
    front, wrist = (messages.for_openpi(episode.frames[name][rows]) for name in stock.CAMERAS)
    state = messages.state(episode.observations)[rows]
    state[1:7] = state[0] + (state[1:7] - state[0]) / 3  # as little as any actions allow
    np.savez(tmp_path / "sent", image=front, wrist_image=wrist, state=np.vstack([state[:7]] * 2))
    with served_by_rollbook(tmp_path / "model") as address:
        python, variables = REPOSITORY / ".venv-openpi/bin/python", os.environ | {"no_proxy": "*"}
        command = [python, "-c", CLIENT, address, tmp_path / "sent.npz", TEXT]
        answers = np.array(json.loads(subprocess.check_output(command, env=variables)))
    assert answers.shape[1] >= 5
    np.testing.assert_array_equal(answers[7:], answers[:7])  # nothing is left of the first episode
    assert not np.array_equal(answers[0], answers[1])
