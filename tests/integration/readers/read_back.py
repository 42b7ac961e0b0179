"""Read and write datasets with other people's libraries, and save the values as an .npz.

Runs in the readers' own environments: `python read_back.py FUNCTION OUT ARGUMENT...`.
"""

import os
import pickle
import sys
from pathlib import Path

import numpy as np


def offline_tfds():
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def flattened(tree, prefix=""):
    for key, value in tree.items():
        if hasattr(value, "items"):
            yield from flattened(value, f"{prefix}{key}/")
        else:
            values = np.asarray(value)
            yield f"{prefix}{key}", np.array(values.tolist()) if values.dtype == object else values


def read_zarr(store):
    import zarr

    root = zarr.open_group(store, mode="r")
    return {"version": zarr.__version__, "env_name": root.attrs.get("env_name", ""), **root}


def read_tfds(data_dir, name):
    tfds = offline_tfds()
    splits = {}
    for split, episodes in tfds.builder(name, data_dir=data_dir).as_dataset().items():
        for episode in episodes:
            steps = tfds.as_numpy(episode["steps"].batch(1000).get_single_element())
            metadata = tfds.as_numpy(episode["episode_metadata"])
            splits[str(metadata["episode_id"])] = {"split": str(split), **steps, **metadata}
    return splits


def read_with_legacy_loader(script, height, width, *folders):
    offline_tfds()
    import jax

    legacy = {}
    exec(Path(script).read_text().partition("\n")[2], legacy)  # its first line is a file name
    batches = legacy["create_datasets"](
        jax.random.PRNGKey(0),
        list(folders),
        3,
        1,
        int(width),
        int(height),
        shuffle=False,
        dataset_episode_num=3,
    )
    return next(batches.unbatch().batch(10_000).as_numpy_iterator())


def read_record(path):
    record = pickle.loads(Path(path).read_bytes())
    return record | {"lang_goal": record["lang_goal"].astype(str), "version": np.__version__}


def read_lerobot(root):
    os.environ["HF_HUB_OFFLINE"] = "1"
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/dataset", root=root, video_backend="pyav")
    frames = [dataset[index] for index in range(len(dataset))]
    columns = {key: np.stack([frame[key] for frame in frames]) for key in frames[0]}
    return {**columns, "stats": dataset.meta.stats, "fps": dataset.fps}


def read_robomimic(path, state, camera):
    from robomimic.utils import file_utils, obs_utils
    from robomimic.utils.dataset import SequenceDataset

    obs_utils.initialize_obs_utils_with_obs_specs({"obs": {"low_dim": [state], "rgb": [camera]}})
    keys = ("actions", "rewards", "dones")
    dataset = SequenceDataset(path, (state, camera), keys, filter_by_attribute="train")
    items = [dict(flattened(dataset[index])) for index in range(len(dataset))]
    columns = {key: np.concatenate([item[key] for item in items]) for key in items[0]}
    return {**columns, "env_name": file_utils.get_env_metadata_from_dataset(path)["env_name"]}


def write_lerobot(root):
    os.environ["HF_HUB_OFFLINE"] = "1"
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features = {
        "observation.state": {"dtype": "float32", "shape": (2,), "names": None},
        "action": {"dtype": "float32", "shape": (3,), "names": None},
        "observation.images.top": {"dtype": "video", "shape": (64, 96, 3), "names": None},
        "observation.images.side": {"dtype": "image", "shape": (64, 96, 3), "names": None},
    }
    dataset = LeRobotDataset.create("local/dataset", 15, features, root=root, video_backend="pyav")
    episodes = made_up_episodes()
    for number, episode in episodes.items():
        for state, action, image in zip(*episode.values(), strict=True):
            images = {f"observation.images.{name}": image for name in ("top", "side")}
            numbers = {"observation.state": state.astype(np.float32), "action": action}
            dataset.add_frame({**numbers, **images, "task": f"go {number}"})
        dataset.save_episode()
    dataset.finalize()
    return episodes


def write_tfds(data_dir):
    tfds = offline_tfds()
    episodes, f = made_up_episodes(), tfds.features

    def steps(number):
        rows = list(zip(*episodes[number].values(), strict=True))
        for index, (state, action, image) in enumerate(rows):
            yield {
                "observation": {
                    "robot": {"state": state, "gripper": index},
                    "top": image,
                    "depth": image[..., :1].astype(np.uint16),
                    "natural_language_instruction": f"go {number}",
                },
                "action": {"move": action[1:], "grip": action[0]},
                "is_first": index == 0,
                "is_last": index == len(rows) - 1,
                "is_terminal": False,
            }

    class Nested(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("0.1.0")
        pkg_dir_path = Path(__file__).parent  # where TFDS looks for a README

        def _info(self):
            state = f.Tensor(shape=(2,), dtype=np.float64, encoding="zlib")
            step = {
                "observation": {
                    "robot": {"state": state, "gripper": np.int32},
                    "top": f.Image(shape=(None, None, 3), encoding_format="png"),
                    "depth": f.Image(shape=(64, 96, 1), dtype=np.uint16),
                    "natural_language_instruction": np.str_,
                },
                "action": {"move": f.Tensor(shape=(2,), dtype=np.float32), "grip": np.float32},
                **dict.fromkeys(("is_first", "is_last", "is_terminal"), np.bool_),
            }
            return self.dataset_info_from_configs(
                features=f.FeaturesDict({"steps": f.Dataset(step)})
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples("012"), "test": self._generate_examples("34")}

        def _generate_examples(self, numbers):
            return ((number, {"steps": list(steps(number))}) for number in numbers)

    config = tfds.download.DownloadConfig(num_shards=2, try_download_gcs=False)
    Nested(data_dir=data_dir).download_and_prepare(download_config=config)
    return episodes


def made_up_episodes():
    rng, ramp = np.random.default_rng(0), np.arange(96)[:, None] + np.array([0, 30, 60])
    return {
        str(number): {
            "state": rng.random((4 + number, 2)),
            "action": rng.random((4 + number, 3), np.float32),
            "image": np.stack(
                [np.tile(ramp + 12 * step, (64, 1, 1)) for step in range(4 + number)]
            ).astype(np.uint8),
        }
        for number in range(5)
    }


if __name__ == "__main__":
    reader, out, *paths = sys.argv[1:]
    np.savez(out, **dict(flattened(globals()[reader](*paths))))
