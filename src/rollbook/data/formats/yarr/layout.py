"""The files of a replay folder, and what its terminal values mean."""

SUFFIX = ".replay"
INFO_FILE = "replay_info.npy"
INDEX_FILE = "init_frame_to_idx.pkl"
PACK_FILE = "records.zip"  # all records of a packed folder
REPORT_FILE = "report.json"  # only in the folders that rollbook writes

ORDINARY, TERMINAL, FINAL = 0, 1, -1  # a final record holds a last observation, never sampled

# {demo: {initial frame: [record, ...]}}. A frame that the folder does not tell is None.
Index = dict[int, dict[int | None, list[int]]]
