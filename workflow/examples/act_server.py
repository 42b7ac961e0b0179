"""Serve a LeRobot policy in openpi's protocol: `python act_server.py CHECKPOINT PORT`."""

import sys

import msgpack
import numpy as np
import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors
from websockets.sync.server import serve

checkpoint, port = sys.argv[1:]
policy = ACTPolicy.from_pretrained(checkpoint).eval()
prepare, restore = make_pre_post_processors(policy.config, pretrained_path=checkpoint)


def as_tensor(packed):
    """Undo openpi's packing of an array. LeRobot takes pictures as floats, channels first."""
    values = torch.tensor(np.frombuffer(packed[b"data"], packed[b"dtype"])).view(packed[b"shape"])
    return values.permute(2, 0, 1) / 255 if values.dtype == torch.uint8 else values


def answer(connection):
    """Send the metadata, then a chunk of actions for each observation."""
    connection.send(msgpack.packb({}))
    for message in connection:
        observation = {key: as_tensor(each) for key, each in msgpack.unpackb(message).items()}
        chunk = restore(policy.predict_action_chunk(prepare(observation)))
        connection.send(msgpack.packb({"actions": chunk[0].tolist()}))


with serve(answer, "127.0.0.1", int(port), max_size=2**26) as server:
    server.serve_forever()
