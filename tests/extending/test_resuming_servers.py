"""A server is kept busy, and an evaluation that it cuts short goes on."""

import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import rollbook
from rollbook.agents.remote.wire import pack, unpack
from tests.pipeline.running import run

CONFIG = rollbook.EvaluateConfig(episodes=9, batch_size=3, videos=0)


class Model:
    """Heads for the mark of the task `slide`, until it has played `lives` episodes."""

    def __init__(self):
        self.speed, self.noise, self.lives, self.episodes = 5, 0, np.inf, 0
        self.rng, self.meeting = np.random.default_rng(0), None

    def __call__(self, connection):
        connection.send(pack({}))
        with suppress(ConnectionClosed):
            for step, message in enumerate(connection):
                self.episodes += step == 1  # a connection that is asked once is only a check
                if self.episodes > self.lives:
                    return
                if self.meeting and step == 0:
                    self.meeting.wait(10)
                state = unpack(message)["state"]
                action = self.speed * (state[2:] - state[:2]) + self.rng.normal(0, self.noise, 2)
                connection.send(pack({"actions": action}))


@contextmanager
def served(model):
    with serve(model, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


@pytest.fixture(autouse=True)
def own_journal(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def interrupted(model, score):
    """Let the server die in the last batch, and then come back."""
    model.speed, model.lives, model.episodes = 0.5, 6, 0
    with pytest.raises(rollbook.RollbookError, match="closed the connection"):
        score()
    model.lives, model.episodes = np.inf, 0


def test_all_episodes_of_a_batch_wait_for_their_answers_at_once():
    model = Model()
    model.meeting = threading.Barrier(3)
    with served(model) as address:
        assert rollbook.evaluate(address, CONFIG, tasks="slide")["success"] == 1


def test_a_run_goes_on_from_the_finished_episodes_with_the_same_result():
    with served(model := Model()) as address:

        def score(out="resumed"):
            rollbook.evaluate(address, CONFIG, tasks="slide", out=out)
            return Path(out, "episodes.csv").read_text()

        interrupted(model, score)
        assert not Path("resumed").exists()
        resumed = score()
        assert model.episodes == 3
        assert score("whole") == resumed
        assert model.episodes == 3 + 9  # a finished run leaves nothing to go on from


@pytest.mark.parametrize(
    ("noise", "speed", "episodes"), [(0, -1, 9), (0.01, -1, 9), (0.01, 0.5, 3)]
)
def test_other_weights_at_the_same_address_start_from_nothing(noise, speed, episodes):
    with served(model := Model()) as address:
        model.noise = noise
        interrupted(model, lambda: rollbook.evaluate(address, CONFIG, tasks="slide"))
        model.speed = speed
        rollbook.evaluate(address, CONFIG, tasks="slide")
    assert model.episodes == episodes


def test_a_project_goes_on_too():
    with served(model := Model()) as address:
        entry = f"kind: server, url: '{address}', tasks: [slide]"
        scored = "evaluate: {episodes: 9, batch_size: 3, videos: 0}"
        params = f"tasks: []\nagents: {{theirs: {{{entry}, {scored}}}}}"
        interrupted(model, lambda: run(params))
        run(params)
    assert model.episodes == 3
