"""`rollbook serve` refuses other users and unbounded work, and goes on serving."""

import os
import socket
import subprocess
import sys
import tracemalloc
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import msgpack
import numpy as np
import pytest
from websockets.sync.client import connect

import rollbook
from rollbook.agents.remote import wire
from rollbook.agents.remote.pool import PolicyPool

STATE = {"state": np.zeros(39, np.float32)}
SERVE = "import sys, rollbook; rollbook.serve(sys.argv[1], 0, max_connections=3)"


@contextmanager
def served(checkpoint, **variables):
    command, variables = [sys.executable, "-c", SERVE, checkpoint], os.environ | variables
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def address(checkpoint):
    with served(checkpoint) as address:
        yield address


def ask(address, message):
    with connect(address, proxy=None, compression=None) as connection:
        connection.recv()
        connection.send(message if isinstance(message, bytes) else wire.pack(message))
        return connection.recv()


def nested(depth):
    return b"\x81\xa1a" + b"\x91" * depth + b"\x00"


def packed(kind, dtype, data, **more):
    fields = {kind: True, b"dtype": dtype, b"data": data}
    return msgpack.packb({"state": fields | {key.encode(): each for key, each in more.items()}})


REFUSED = {
    "limit of 1,048,576 values": b"\x81\xa1a\xdd\x00\x20\x00\x00" + b"\x90" * 2**21,
    "deeper than the limit": nested(wire.MAX_DEPTH),
    "keys, over the limit": {str(n): 0 for n in range(2000)},
    "limit of 10,000 characters": STATE | {"prompt": "x" * 10_001},
    "expected one text": STATE | {"task": np.zeros(3)},
    "no scalar of": packed(b"__npgeneric__", "S1", 10**10),
    "are refused": packed(b"__ndarray__", "i4," * 1000, b"", shape=[0]),
    "an empty array": packed(b"__ndarray__", "u1", b"", shape=[0, 2**40]),
    "numbers of one type": {"state": [np.zeros(9, "S1"), np.zeros(9, "S99")]},
    "differ in length": {"state": [[0], [0, 0]]},
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_message_past_a_limit_is_refused_and_the_next_is_answered(address, reason):
    assert reason in ask(address, REFUSED[reason])
    assert wire.unpack(ask(address, STATE))["actions"].shape == (1, 4)


def test_plain_lists_are_read_like_arrays(address):
    assert ask(address, {"state": [0.0] * 39, "prompt": b"press"}) == ask(address, STATE)
    assert list(wire.unpack(nested(wire.MAX_DEPTH - 1))) == ["a"]


def test_a_list_of_texts_takes_memory_in_proportion_to_its_size():
    frame = wire.pack({"notes": ["x" * 5000, *[""] * 5000]})
    tracemalloc.start()
    texts = wire.as_array(wire.unpack(frame)["notes"], "notes")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert texts.shape == (5001,)
    assert peak < 50 * len(frame)  # padded to the longest, it would be 10,000 times


def test_connections_past_the_limit_are_refused_until_one_closes(address):
    with ExitStack() as stack:
        held = [stack.enter_context(connect(address, proxy=None)) for _ in range(3)]
        assert all(isinstance(each.recv(), bytes) for each in held)
        with pytest.raises(rollbook.RollbookError, match="limit of 3 open connections"):
            rollbook.RemotePolicy(address)
        held[0].close()
        assert "rollbook" in rollbook.RemotePolicy(address).metadata


def test_built_in_policies_share_their_weights_and_not_their_episodes(checkpoint):
    pool = PolicyPool(checkpoint, "cpu")
    one, other = pool.take(), pool.take()
    one.act({"state": STATE["state"][None]})
    assert one._network is other._network
    assert (len(one._window), len(other._window)) == (1, 0)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs root, to change user")
def test_another_user_of_the_machine_is_refused(address):
    os.seteuid(65534)
    try:
        theirs = socket.socket()
    finally:
        os.seteuid(0)
    theirs.connect(("127.0.0.1", urlsplit(address).port))
    with pytest.raises(Exception, match="HTTP 403") as refusal, connect(address, sock=theirs):
        pass
    assert b"only the user who started it" in refusal.value.response.body


def test_with_a_key_only_those_who_have_it_are_let_in(checkpoint, monkeypatch):
    with served(checkpoint, ROLLBOOK_API_KEY="sesame") as address:
        for key in ("", "wrong"):
            monkeypatch.setenv("ROLLBOOK_API_KEY", key)
            with pytest.raises(rollbook.RollbookError, match="needs the key"):
                rollbook.RemotePolicy(address)
        monkeypatch.setenv("ROLLBOOK_API_KEY", "sesame")
        assert "rollbook" in rollbook.RemotePolicy(address).metadata
