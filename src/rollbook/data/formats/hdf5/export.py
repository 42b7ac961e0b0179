"""Export datasets as one HDF5 file in robomimic's layout."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.registry import TASKS
from rollbook.core.task_lookup import simulator_options
from rollbook.data.formats.columns import Column
from rollbook.data.formats.hdf5.opening import new_file
from rollbook.data.formats.hdf5.robomimic import MASK, NEXT, NOTES
from rollbook.data.formats.hdf5.writing import EpisodeWriter
from rollbook.data.formats.notes import is_taken, place
from rollbook.data.formats.stream import EpisodeStream

FILE = "demo.hdf5"
_KEYS = {"action": "actions", "reward": "rewards"}
_GYM_TYPE = 2  # of robomimic's kinds of environment


def export_hdf5(episodes: EpisodeStream, out: Path) -> None:
    """Write `out/demo.hdf5`. robomimic reads arrays, so pictures are stored without loss."""
    episodes.needs_equal_endings = True
    columns = episodes.step_columns(with_instruction=True)
    steps = place(columns, _key_of, ["next_obs"] if episodes.has_final else [])
    whole = episodes.episode_columns("instruction", "task", "split", reserved=["num_samples"])
    has_dones, tasks, options = is_taken("dones", steps), set[str](), set[str]()
    masks: dict[str, list[str]] = defaultdict(list)
    splits: dict[str, list[str]] = defaultdict(list)
    with new_file(out / FILE) as output:
        file = output.root
        data, count, total = file.create_group("data"), 0, 0
        for episode in episodes:
            name = f"demo_{count}"
            writer = EpisodeWriter(output, f"data/{name}")
            for column in steps:
                has_next = column.key.startswith("obs/") and episode.has_final
                writer.write_rows(
                    column.key, column.of(episode), NEXT + column.key if has_next else None
                )
            if not has_dones:
                is_last = np.arange(len(episode)) == len(episode) - 1
                writer.write_rows("dones", is_last.astype(np.int64))
            about = {column.key: column.of(episode) for column in whole}
            writer.write_attributes(about | {"num_samples": np.array(len(episode))})
            for key in (key for key in about if key.startswith(MASK) and about[key].dtype == bool):
                masks[key] += [name] if about[key].all() else []
            splits["valid" if episodes.split == "val" else episodes.split].append(name)
            tasks.add(episode.task)
            options.add(json.dumps(simulator_options(episode)))
            count, total = count + 1, total + len(episode)
            del episode  # or it would stay in memory while the next is read
        split_masks = place(
            [Column(k, k, "extra", steps[0].feature) for k in splits],
            lambda c: MASK + c.name,
            masks,
        )
        for key, names in (masks | {mask.key: splits[mask.name] for mask in split_masks}).items():
            file[key] = np.array(names, "S")
        stated: dict[str, Any] = {"env_args": json.dumps(_env_args(tasks, options, steps))}
        stated |= {
            k: v
            for k, v in episodes.merge.metadata.items()
            if k and isinstance(v, str) and "\0" not in v
        }
        data.attrs.update(stated | {"total": total})
        derived = [mask.key for mask in split_masks] + ([] if has_dones else ["dones"])
        file.attrs[NOTES] = episodes.notes(steps, whole, derived).as_text()
    episodes.statistics.write(out)


def _env_args(tasks: set[str], options: set[str], columns: list[Column]) -> dict[str, Any]:
    """Describe the environment of all episodes, so that robomimic can start it if it knows it."""
    name = min(tasks) if len(tasks) == 1 else ""
    task, own = TASKS.find(name), json.loads(min(options))
    if not (task and task.robomimic_env and own and len(options) == 1):
        return {"env_name": name, "type": _GYM_TYPE, "env_kwargs": {}}
    described = task.robomimic_env(own)
    if cameras := [column for column in columns if column.role == "camera"]:
        described["env_kwargs"] |= {
            "camera_names": [column.name.removesuffix("_image") for column in cameras],
            "camera_heights": [column.feature.shape[0] for column in cameras],
            "camera_widths": [column.feature.shape[1] for column in cameras],
        }
    return described


def _key_of(column: Column) -> str:
    if column.role in ("observation", "camera"):
        return f"obs/{column.name}"
    clashes_with_obs = f"{column.name}/".startswith("obs/") and (
        column.is_per_action or column.name == "obs"
    )
    return f"extras/{column.name}" if clashes_with_obs else _KEYS.get(column.name, column.name)
