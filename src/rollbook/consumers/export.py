"""The stage that exports for a consumer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.consumers.options import checked
from rollbook.core.dataset import Dataset
from rollbook.core.display import note
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.feature import Feature, features_of
from rollbook.core.lazy import loaded
from rollbook.core.registry import CONSUMERS, FORMATS, Consumer, resolve
from rollbook.data.export.export import write
from rollbook.data.fields import DataPath
from rollbook.data.formats.columns import to_json
from rollbook.data.mix import label_of
from rollbook.data.opening import open_dataset
from rollbook.data.splits import splits_of
from rollbook.data.spool import Spool
from rollbook.data.tidying import check_rows, tidy, without_final
from rollbook.replay.build import write_chains

# Keys of `render` that change what a picture means, which a store's attributes repeat.
_CONVENTIONS = ("orientation", "goal_marker")


def export_for(
    out: Path,
    *paths: DataPath,
    consumer: str,
    options: Mapping[str, Any],
    dataset: str,
    **format_options: Any,
) -> dict[str, Any]:
    """Convert each episode as `consumer` says, and write them under the name `dataset`.

    The programs imitate what they are given. So failures are left out, and where an episode has the
    expert's actions, those take the place of the executed ones, which may be noisy.
    """
    datasets = [open_dataset(path) for path in paths]
    entry = CONSUMERS.get(consumer).for_task(datasets[0].lazy_episode(0, cameras=()).task)
    holds_episodes = FORMATS.get(entry.format).holds_episodes
    options = checked(entry.convert, options, f"the consumer {consumer}", skip=holds_episodes)
    for source in datasets:
        with _naming_dataset_in_errors(consumer, source):
            if "action" not in source.features:
                raise UsageError("it has no actions; name them with `fields`, or --fields")
        if keys := _picture_differences(source, entry):
            note(
                f"{source.path} was not drawn as {consumer} draws ({', '.join(keys)}); "
                f"`rollbook render --for {consumer}` does so"
            )
    if not holds_episodes:
        with _naming_dataset_in_errors(consumer, datasets[0]):
            summary = write_chains(out, datasets, resolve(entry.convert)(**options))
        features = datasets[0].features
    else:
        with closing(Spool(f"the data for {consumer}", out)) as spool:
            left_out = _fill(spool, datasets, consumer, entry, options, format_options["val_share"])
            summary = write(out, [spool], format=entry.format, **format_options)
        summary["left_out"] = sorted(left_out.union(summary["left_out"]))
        features = spool.features
    if entry.finish:
        resolve(entry.finish)(out, dataset, features)
    return summary | {"consumer": consumer}


def _fill(
    spool: Spool,
    datasets: Sequence[Dataset],
    consumer: str,
    entry: Consumer,
    options: Mapping[str, Any],
    val_share: float,
) -> set[str]:
    """Add the converted episodes, and name the fields that they no longer have."""
    left_out = set[str]()
    has_splits = FORMATS.get(entry.format).adds_splits or any(source.splits for source in datasets)
    if len({to_json([source.robot_type, dict(source.metadata)]) for source in datasets}) == 1:
        spool.robot_type, spool.metadata = datasets[0].robot_type, datasets[0].metadata
    else:
        left_out.add("what the datasets say of themselves")
    failures = steps_cut = 0
    for dataset in datasets:
        left_out.update(dataset.losses)
        for index, split in enumerate(splits_of(dataset, val_share)):
            if dataset.lazy_episode(index, cameras=()).success is False:
                failures += 1
                continue
            episode = dataset.lazy_episode(index)
            if CONSUMERS.source_of(consumer):  # a user's code gets numpy arrays
                episode = loaded(episode)
            if not np.array_equal(label_of(episode), episode.action, equal_nan=True):
                left_out.add("the executed actions")
                episode = replace(episode, action=label_of(episode))
            with _naming_dataset_in_errors(consumer, dataset):
                made = resolve(entry.convert)(episode, **options)
            where = f"the consumer {consumer}"
            if not isinstance(made, Episode):
                raise UsageError(f"{where} gave {shorten(made)}; expected a rollbook.Episode")
            steps_cut += max(len(episode) - len(made), 0)
            sources = _sources(episode, made)
            gone = _drawn_or_observed(episode).keys() - {*sources, *sources.values()}
            if len(made.frames) >= len(episode.frames):  # they were only turned or scaled
                gone -= episode.frames.keys()
            left_out |= gone
            known = {
                new: _renamed(episode.features[old], new) for new, old in sources.items() if old
            }
            check_rows(made := tidy(made, where), where)
            features = features_of(made, {**made.features, **known})
            made = replace(made, features=features, provenance=episode.provenance)
            if made.has_final and not entry.keeps_final:
                made = without_final(made)
                left_out.add("the final observation")
            spool.add(replace(made, split=split if has_splits else None))
    if not len(spool):
        raise DataError(
            f"{datasets[0].path} has only failed episodes, and {consumer} would imitate them; "
            f"to write them all the same, export with --format {entry.format} in place of --for"
        )
    if failures:
        left_out.add(f"{failures} failed episode{'s' * (failures > 1)}")
    if steps_cut:
        left_out.add(f"{steps_cut} step{'s' * (steps_cut > 1)} that {consumer} does not train on")
    spool.finish()
    return left_out


def _drawn_or_observed(episode: Episode) -> dict[str, Array]:
    return {**episode.observations, **episode.frames}


def _sources(before: Episode, after: Episode) -> dict[str, str]:
    """Give each new field's old name, or an empty one if it was computed."""
    names = {id(rows): name for name, rows in _drawn_or_observed(before).items()}
    return {name: names.get(id(rows), "") for name, rows in _drawn_or_observed(after).items()}


def _renamed(feature: Feature, name: str) -> Feature:
    return replace(feature, camera=name) if feature.kind == "image" else feature


def _picture_differences(dataset: Dataset, consumer: Consumer) -> Iterable[str]:
    """Name the keys of `render` in which a store differs from what the consumer asks for."""
    drawn, wanted = getattr(dataset, "attributes", {}), consumer.render
    if "image_size" not in drawn or not dataset.cameras:
        return []
    keys = [key for key in _CONVENTIONS if key in wanted and drawn.get(key) != wanted[key]]
    if "size" in wanted and drawn["image_size"] != [wanted["size"]] * 2:
        keys.append("size")
    placed = drawn.get("placements", {})
    for camera in wanted.get("cameras", ()):
        if isinstance(camera, Mapping) and "position" in camera:
            found = placed.get(camera["name"], {}).get("position")
            if found != list(camera["position"]):
                keys.append(f"the place of {camera['name']}")
    return keys


@contextmanager
def _naming_dataset_in_errors(consumer: str, dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        advice = f"\n`rollbook render --for {consumer}` draws all that it needs"
        more = advice if "`render." in str(error) else ""
        raise UsageError(f"{dataset.path} is not fit for {consumer}: {error}{more}") from None
