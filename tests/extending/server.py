"""A policy server for the task `slide`: `python server.py PORT HABIT`. It knows no rollbook."""

import os
import sys
import time

import msgpack
import numpy as np
from websockets.sync.server import serve

port, habit = sys.argv[1:]
ODD = {
    "nan": {"actions": [[np.nan, 0]]},
    "wide": {"actions": [[0, 0, 0]]},
    "narrow": {"actions": [[0], [0]]},
    "still": {"actions": [[0, 0]] * 40},
    "silent": {"other": 1},
    "objects": {
        "actions": {b"__ndarray__": True, b"data": bytes(16), b"dtype": "|O", b"shape": [2]}
    },
    "huge": {"actions": bytes(2**26)},
}


def answer(connection):
    connection.send(msgpack.packb({}))
    for message in connection:
        seen = msgpack.unpackb(message)
        state = np.frombuffer((seen.get("state") or seen["robot"]["pose"])[b"data"], np.float32)
        if habit == "dies":
            print("out of memory", flush=True)
            os._exit(1)
        time.sleep(60 * (habit == "hangs"))
        chunk = {"actions": [(5 * (state[2:] - state[:2])).tolist()] * 3}
        connection.send(
            "Traceback\nKeyError: 'x'" if habit == "text" else msgpack.packb(ODD.get(habit, chunk))
        )


time.sleep(1.5 * (habit == "slow"))
with serve(answer, "127.0.0.1", int(port)) as server:
    server.serve_forever()
