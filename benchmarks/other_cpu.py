"""How episodes hold up under the arithmetic of other x86 CPUs, which the libraries can imitate."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from record import publish

import rollbook
from rollbook.suites.metaworld.tasks import MT50

OLD_KERNELS = {"NPY_DISABLE_CPU_FEATURES": "X86_V3", "OPENBLAS_CORETYPE": "Nehalem"}
CPUS = {
    "other_numpy_and_blas_kernels": OLD_KERNELS,
    "also_libm_without_fma": OLD_KERNELS | {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4"},
}
TOLERANCES = (0, 1e-5, 1e-3, 1e-1)
EPISODES = 2


def count_passes(folder: Path) -> dict[float, int]:
    passes = dict.fromkeys(TOLERANCES, EPISODES * len(MT50))
    for task in MT50:
        for tolerance in TOLERANCES:
            report = rollbook.validate(folder / task, rollbook.ValidateConfig(tolerance=tolerance))
            passes[tolerance] -= sum(each.check == "resimulation" for each in report.findings)
            if report.ok:
                break
    return passes


def main() -> None:
    figures: dict[str, object] = {"episodes": EPISODES * len(MT50)}
    with tempfile.TemporaryDirectory() as folder:
        for task in MT50:
            config = rollbook.CollectConfig(episodes=EPISODES, noise={"share": 0.5})
            rollbook.collect(task, Path(folder, task), config)
        for name, variables in CPUS.items():
            command = [sys.executable, __file__, folder]
            output = subprocess.check_output(command, env=os.environ | variables)
            figures[name] = {"passes_by_tolerance": json.loads(output)}
    publish("other_cpu", figures)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(count_passes(Path(sys.argv[1]))))
    else:
        main()
