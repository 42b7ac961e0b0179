"""Damage the files that rollbook's own readers take: `python -m tests.fuzzing SECONDS [SEED]`.

Any outcome but a value or a `RollbookError` is a fault, and so is a case that needs more than
`MEMORY` or `SECONDS`. Each target damages bytes or structure, and repairs checksums behind it.
"""

import copy
import io
import json
import pickle
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import chdir, redirect_stderr, suppress
from pathlib import Path

import numpy as np
import psutil
from ruamel.yaml import YAML

import rollbook
from rollbook.agents.maml.reference import read_reference_config
from rollbook.artifacts.manifest import Manifest, read_manifest
from rollbook.core.documents import read_yaml
from rollbook.data.formats.rlds import tfrecord
from rollbook.data.formats.rlds.example import EncodedExample
from rollbook.data.formats.rlds.spec import read_fields
from rollbook.data.formats.rlds.stored import StoredExample
from rollbook.project.disk import disk_warning
from rollbook.project.snakemake import Workflow
from rollbook.project.status import status
from tests.folders import REPOSITORY

MEMORY, SECONDS = 2**30, 10  # the first on top of what the program holds
ODD = [
    *(
        None,
        True,
        0,
        -1,
        1,
        2,
        1.5,
        10**5,
        2**31,
        2**63,
        10**400,
        1e308,
        float("nan"),
        float("inf"),
    ),
    *("", " ", "1", "-1", "\0", "\ud800", "../..", "/", "~nobody-here", "x" * 5000, "{0}", "MT10"),
    *([], [[]], [None], [1, 1], ["a", 1], {}, {"a": {}}, {"": None}, {1: 2}),
]
ARRAYS = [
    *(
        np.zeros(0),
        np.zeros((0, 2**31)),
        np.ones((2, 2), np.int64),
        np.array(np.nan),
        np.array("a"),
    ),
    *(np.array([None, {}], object), np.array([2**62]), np.array([-5]), np.array([1j]), b"\xff"),
]


def mangled(content, rng):
    """Change, drop, insert or repeat a few runs of bytes."""
    data = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        start, size = rng.randrange(len(data) + 1), rng.choice([1, 1, 1, 4, 8, 200])
        elsewhere = data[rng.randrange(len(data) + 1) :][:size]
        new = rng.choice([rng.randbytes(size), b"\xff" * size, b"", elsewhere])
        data[start : start + rng.choice([0, size, size])] = new
    return bytes(data)


def reshaped(document, rng, odd=ODD):
    """Replace, drop or rename a value or two, anywhere."""
    root = [copy.deepcopy(document)]

    def places(node):
        keys = (
            node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        )
        for key in keys:
            yield from ((node, key), *places(node[key]))

    for _ in range(rng.randint(1, 2)):
        parent, key = rng.choice(found := list(places(root)))
        other, other_key = rng.choice(found)
        if (draw := rng.random()) < 0.85 or parent is root:
            parent[key] = copy.deepcopy(rng.choice(odd) if draw < 0.7 else other[other_key])
        else:
            value = parent.pop(key)
            if draw > 0.95 and isinstance(parent, dict):
                parent[rng.choice(["", 7, None, "\0"])] = value
    return root[0]


def make_samples(folder):
    config = rollbook.CollectConfig(episodes=1)
    rollbook.collect("handle-press-v3", folder / "episodes", config)
    rollbook.render(folder / "episodes", folder / "store", rollbook.RenderConfig(size=16))
    for name in ("rlds", "yarr", "hdf5", "minari", "lerobot"):
        rollbook.export_dataset(folder / "store", folder / name, name, name="data")


def _without_manifest(source):
    return Path(shutil.copytree(source, "data", ignore=shutil.ignore_patterns("manifest-*")))


def _damage_json(file, rng):
    if rng.random() < 0.2:
        file.write_bytes(mangled(file.read_bytes(), rng))
    else:
        file.write_text(json.dumps(reshaped(json.loads(file.read_text()), rng)))


def rlds(samples, rng):
    folder = _without_manifest(samples / "rlds/data/1.0.0")
    (shard,) = folder.glob("*.tfrecord*")
    record, draw = next(tfrecord.walk_records(shard)), rng.random()
    payload = shard.read_bytes()[record.offset :][: record.size]
    if draw < 0.35:
        _damage_json(folder / rng.choice(["features.json", "dataset_info.json"]), rng)
    elif draw < 0.45:
        shard.write_bytes(mangled(shard.read_bytes(), rng))
    else:
        stored = StoredExample(record)
        features = {key: stored.values(key) for key in read_fields(folder / "features.json")}
        key, other = rng.choices(sorted(features), k=2)
        odd = [
            features[other],
            features[key][1:],
            features[key][:0],
            [b"\xff"] * len(features[key]),
        ]
        features[key] = rng.choice([*odd, np.full(len(features[key]), rng.choice([np.nan, 2**62]))])
        with shard.open("wb") as file, EncodedExample(features) as example:
            payload = mangled(payload, rng) if draw < 0.7 else b"".join(example)
            tfrecord.write_record(file, len(payload), [payload])
    report = rollbook.validate(folder)
    rollbook.inspect(folder)
    report.require_ok()


def _damage_a_file(source, rng):
    folder = _without_manifest(source)
    files = sorted(p for p in folder.rglob("*") if p.is_file() and "statistics" not in p.name)
    file = rng.choice([each for each in files if each.name != ".rollbook"])
    if file.suffix == ".json" or file.name.startswith(".z"):
        _damage_json(file, rng)
    else:
        file.write_bytes(mangled(file.read_bytes(), rng))
    report = rollbook.validate(folder)
    rollbook.inspect(folder)
    report.require_ok()


def hdf5(samples, rng):
    _damage_a_file(samples / "hdf5", rng)


def minari(samples, rng):
    _damage_a_file(samples / "minari", rng)


def lerobot(samples, rng):
    _damage_a_file(samples / "lerobot", rng)


def replay(samples, rng):
    folder = _without_manifest(samples / "yarr")
    file = folder / rng.choice(["0.replay", "0.replay", "init_frame_to_idx.pkl", "replay_info.npy"])
    if rng.random() < 0.4 or file.suffix == ".npy":
        file.write_bytes(mangled(file.read_bytes(), rng))
    else:
        value = reshaped(pickle.loads(file.read_bytes()), rng, ODD + 3 * ARRAYS)
        file.write_bytes(pickle.dumps(value, rng.choice([2, 4, 5])))
    report = rollbook.validate(folder)
    with suppress(rollbook.RollbookError):
        rollbook.inspect_record(folder, 0)
    rollbook.inspect(folder)
    report.require_ok()


def parameters(samples, rng):
    source = rng.choice(
        [REPOSITORY / "params.yaml", *sorted(REPOSITORY.glob("workflow/presets/*"))]
    )
    if rng.random() < 0.2:
        Path("params.yaml").write_bytes(mangled(source.read_bytes(), rng))
    else:
        document = read_yaml(source) | {"sources": {"own": {"path": str(samples / "rlds")}}}
        document |= {"tasks": ["reach-v3"], "overrides": {"reach-v3": {"collect": {"seed": 1}}}}
        YAML(typ="safe", pure=True).dump(reshaped(document, rng), Path("params.yaml"))
    workflow = Workflow(Path("params.yaml"), on_cluster=True)
    status(workflow.plan), disk_warning(workflow.plan)
    for job in workflow.plan.jobs.values():
        name = str(job.artifact.manifest)
        workflow.inputs(name), workflow.minutes(name), workflow.mem_mb(name, workflow.threads(name))


def manifests(samples, rng):
    folder = Path(shutil.copytree(samples / "store", "data"))
    (file,) = folder.glob("manifest-*")
    _damage_json(file, rng)
    with suppress(ValueError):
        if rng.random() < 0.7:  # as if rollbook had written it
            sealed = Manifest.model_validate(json.loads(file.read_bytes()))
            file.unlink()
            sealed.write(folder)
    read_manifest(folder).faults(folder)
    rollbook.lineage(folder)


def maml_config(samples, rng):
    keys = {"fast-batch-size": 3, "num-steps": 1, "fast-lr": 0.1, "gamma": 0.9, "gae-lambda": 1}
    env = {"env-name": "HalfCheetahVel-v2", "env-kwargs": {"low": 0, "max_episode_steps": 9}}
    file = Path("config.json")
    file.write_text(json.dumps(keys | env | {"hidden-sizes": [8, 8], "nonlinearity": "relu"}))
    _damage_json(file, rng)
    read_reference_config(file)


TARGETS = (rlds, hdf5, minari, lerobot, replay, parameters, manifests, maml_config)


def attempt(target, samples, seed):
    """Run one case, which the seed alone decides. Tell whether it was refused."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stderr(io.StringIO()):
        try:
            target(samples, random.Random(seed))
        except rollbook.RollbookError:
            return True
    return False


def _too_slow(*_):
    raise SystemExit(f"more than {SECONDS} s")


def main(seconds, seed=0):
    faults, cases = set(), 0
    with tempfile.TemporaryDirectory() as folder:
        make_samples(Path(folder))
        limit = psutil.Process().memory_info().vms + MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        signal.signal(signal.SIGPROF, _too_slow)
        spent = dict.fromkeys(TARGETS, 0.0)
        while sum(spent.values()) < seconds:
            target, start, cases = min(spent, key=spent.get), time.process_time(), cases + 1
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            try:
                attempt(target, Path(folder), seed + cases)
            except (Exception, SystemExit) as error:
                frames = traceback.extract_tb(error.__traceback__)
                own = [f"{f.filename}:{f.lineno}" for f in frames if "/rollbook/" in f.filename]
                if (fault := (type(error), *own[-1:])) not in faults:
                    print(target.__name__, seed + cases, own[-2:], ascii(error)[:200], flush=True)
                faults.add(fault)
            spent[target] += time.process_time() - start
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{cases} cases, {len(faults)} kinds of fault")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) if sys.argv[1:] else __doc__)
