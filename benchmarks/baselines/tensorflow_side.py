"""The baselines that need TensorFlow. Runs in `.venv-readers`, and prints a count and CPU seconds.

Imports and graph building are not timed.
"""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

os.environ["NO_GCE_CHECK"] = "true"

import jax
import numpy as np
import tensorflow_datasets as tfds
import zarr

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def legacy_loader(script: str, batch_size: str, *folders: str) -> tuple[int, float]:
    """Run one epoch: window 6, 180x320, crop 0.95, shuffled."""
    legacy: dict = {}
    exec(Path(script).read_text().partition("\n")[2], legacy)  # its first line is a file name
    episodes = tfds.builder_from_directories(list(folders)).info.splits["train"].num_examples
    batches = legacy["create_datasets"](
        jax.random.PRNGKey(0),
        list(folders),
        6,
        int(batch_size),
        random_crop_factor=0.95,
        dataset_episode_num=episodes,
    )
    start = time.process_time()
    samples = sum(len(batch["train_observation"]["image"]) for batch in batches)
    return samples, time.process_time() - start


def tfds_builder(store: str, like: str, out: str) -> tuple[int, float]:
    """Write a store with TFDS's own builder, with the features of the export at `like`."""
    root = zarr.open_group(store, mode="r")
    ends = root["meta/episode_ends"][:]
    text = root.attrs["description"]
    letters = np.frombuffer(text.encode().ljust(512, b"\0"), np.uint8).astype(np.int32)
    names = {"rgb": "corner4", "rgb_gripperPOV": "gripperPOV", "state": "state"}
    names |= {"proprio": "proprio", "effector_target_translation": "hand_target"}

    def steps(index: int) -> Iterator[dict]:
        rows = slice(ends[index - 1] if index else 0, ends[index])
        seen = {
            key: np.concatenate([root[f"data/{name}"][rows], root[f"final/{name}"][index][None]])
            for key, name in names.items()
        }
        acted = {key: root[f"data/{key}"][rows] for key in ("action", "expert_action", "reward")}
        last = len(acted["action"])
        for step in range(last + 1):
            observation = {
                key: values[step].transpose(1, 2, 0) if values.ndim == 4 else values[step]
                for key, values in seen.items()
            }
            yield {
                **{key: values[step % last] * (step < last) for key, values in acted.items()},
                "observation": observation | {"instruction": letters},
                "discount": float(step < last - 1),
                "is_first": step == 0,
                "is_last": step == last,
                "is_terminal": step == last,
                "language_instruction": text,
            }

    class Baseline(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        pkg_dir_path = Path(__file__).parent  # where TFDS looks for a README

        def _info(self) -> tfds.core.DatasetInfo:
            features = tfds.features.FeatureConnector.from_config(like)
            return self.dataset_info_from_configs(features=features)

        def _split_generators(self, _: object) -> dict:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[int, dict]]:
            for index in range(len(ends)):
                metadata = {"episode_id": index, "seed": 0, "success": True, "has_final": True}
                yield (
                    index,
                    {"steps": list(steps(index)), "episode_metadata": metadata | {"task": ""}},
                )

    builder = Baseline(data_dir=out)
    start = time.process_time()
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return 2 * int(ends[-1] + len(ends)), time.process_time() - start


if __name__ == "__main__":
    print(*globals()[sys.argv[1]](*sys.argv[2:]))
