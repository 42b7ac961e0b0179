"""LeRobot's own dataset under torch's DataLoader: `lerobot_side.py FOLDER WINDOW BATCH COUNT`."""

import os
import sys

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

folder, (window, batch_size, count) = sys.argv[1], map(int, sys.argv[2:])
about = LeRobotDatasetMetadata("local/dataset", root=folder)
past = [(step + 1 - window) / about.fps for step in range(window)]
dataset = LeRobotDataset(
    "local/dataset",
    root=folder,
    video_backend="pyav",
    delta_timestamps=dict.fromkeys([*about.video_keys, "observation.state"], past),
)
torch.set_num_threads(1)
batches = iter(torch.utils.data.DataLoader(dataset, batch_size, shuffle=True))
next(batches)
before = sum(os.times()[:4])
for _ in range(count):
    next(batches)
print(count * batch_size, sum(os.times()[:4]) - before)
