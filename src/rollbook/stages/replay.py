"""The stages that write replay buffers of keyframes."""

from collections.abc import Sequence
from pathlib import Path

from rollbook.core.needs import Cost, Rate
from rollbook.replay.config import ReplayConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import cost_at, volume_of
from rollbook.stages.job import Job
from rollbook.stages.stage import Rule, Stage


class Replay(Stage):
    """Writes the keyframes of episodes as a YARR replay folder."""

    name, version, config, role = "replay", 2, ReplayConfig, "keyframes"
    function = "rollbook.replay.build:build_replay"
    libraries = ("numpy",)
    rules = (Rule("replay", "data/replay/{task}", "{task}", is_local=True),)

    def job(
        self,
        datasets: Sequence[Artifact],
        config: ReplayConfig,
        out: Path,
        gates: Sequence[Artifact] = (),
    ) -> Job:
        """Build the job that writes one replay buffer for all of `datasets`."""
        return Job(self, out, {"config": config}, tuple(datasets), tuple(gates))

    def cost(self, job: Job) -> Cost:
        """Estimate the cost. Each record is a small file, and takes a whole block of the disk."""
        volumes = [volume_of(each) for each in job.inputs]
        if not job.params["config"].cameras:
            volumes = [volume._replace(pixels=0) for volume in volumes]
        return cost_at(Rate(200, 1e-3, 1900, 0.03, 1.2), volumes)


class Unpack(Stage):
    """Writes a packed replay folder's records as the files that YARR reads."""

    name, function = "unpack", "rollbook.replay.build:unpack_replay"

    def job(self, packed: Artifact, out: Path) -> Job:
        """Build the job that unpacks the replay folder `packed`."""
        return Job(self, out, {}, (packed,))


REPLAY, UNPACK = Replay(), Unpack()
