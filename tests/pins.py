"""What each stage makes of `tiny.yaml` and `lab.yaml`. `make pins` writes it to `pins.json`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

FILE = Path(__file__).with_name("pins.json")
# The libraries choose their arithmetic by the CPU. These choose what every x86 CPU has.
PLAIN_ARITHMETIC = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_CBWR": "COMPATIBLE",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "NPY_DISABLE_CPU_FEATURES": "X86_V3",
    "OPENBLAS_CORETYPE": "Nehalem",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4",
}


def measure():
    """Give the stage, the key and the digest of each artifact, by its path."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "build"]
        output = subprocess.check_output(command, cwd=folder, env=os.environ | PLAIN_ARITHMETIC)
    return json.loads(output)


def moved(pinned, found):
    """Name the stages that gave other bytes under the same key."""
    pairs = [(pin, found[path]) for path, pin in pinned.items() if path in found]
    return sorted({a["stage"] for a, b in pairs if a["key"] == b["key"] and a != b})


def build():
    import rollbook
    from rollbook.agents.command.config import CommandConfig
    from rollbook.project.params import load_params
    from rollbook.project.plan import Plan
    from rollbook.stages.artifact import Artifact
    from rollbook.stages.train import TRAIN

    sys.path.append(str(FILE.parents[1]))
    from tests.suites.robosuite.demos import write_demos

    lab, built = FILE.parent / "extending/lab.py", {}
    rollbook.load_plugins(lab)
    for params in (FILE.with_name("tiny.yaml"), lab.with_suffix(".yaml")):
        jobs = (
            job for each in Plan(load_params(params)).jobs.values() for job in (*each.parts, each)
        )
        built |= {f"{params.stem}: {job.out}": job.run() for job in jobs}
    store = "data/episodes/handle-press-v3.zarr"
    built["page"] = rollbook.report(store, "page", rollbook.ReportConfig(episodes=1))
    built["repaired"] = rollbook.repair(store, "repaired", "hdf5")
    built["for"] = rollbook.export_dataset(store, "for", consumer="diffusion_policy")
    rollbook.export_dataset(store, "packed", "yarr", replay=rollbook.ReplayConfig(packed=True))
    built["unpacked"] = rollbook.export_dataset("packed", "unpacked", "yarr")
    for way in ("jpeg", "video", "on_demand"):
        built[way] = rollbook.render(store, way, rollbook.RenderConfig(size=24, frames=way))
    built["written"] = rollbook.write_dataset(rollbook.open_dataset(store), "written")
    expert, once = rollbook.ExpertPolicy(), rollbook.EvaluateConfig(episodes=1, videos=0)
    rollbook.evaluate_policy(expert, "handle-press-v3", once, out="scores")
    built["scores"] = rollbook.read_manifest("scores")
    built["played"] = rollbook.record(expert, "played", task="handle-press-v3")
    built["generated"] = rollbook.generate(store, "generated", rollbook.GenerateConfig(episodes=2))
    built["simulated"] = rollbook.simulate(write_demos("demo.hdf5", steps=10), "simulated")
    command = CommandConfig(kind="command", train="cat {data}/.zgroup > {out}/listing")
    built["command"] = TRAIN.job(command, 0, Path("command"), (Artifact.at(Path(store)),) * 2).run()
    return {path: {"stage": m.stage, "key": m.key, "digest": m.digest} for path, m in built.items()}


def renew():
    found = measure()
    if stages := moved(json.loads(FILE.read_text()), found):
        sys.exit(f"the bytes of {', '.join(stages)} moved: raise the version of each first")
    FILE.write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    print(json.dumps(build())) if sys.argv[1:] == ["build"] else renew()
