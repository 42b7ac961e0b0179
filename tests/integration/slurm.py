"""A single-node SLURM of the tests' own, on loopback. It needs root and Debian's packages."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

USUAL = Path("/etc/slurm")
CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
MinJobAge=3600
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.txt
MailProg=/bin/true
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000 Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES
"""


def _free_ports():
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        return first.getsockname()[1], second.getsockname()[1]


def _wait_for(is_ready, log):
    for _ in range(300):
        if is_ready():
            return
        time.sleep(0.2)
    raise TimeoutError(log.read_text())


@contextmanager
def cluster(folder):
    """Start it in `folder`, and yield its daemons."""
    host, log = socket.gethostname().split(".")[0], folder / "daemons.log"
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, ports=_free_ports(), folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")  # a GPU in name alone
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    daemons = []
    with ExitStack() as stack:
        # Snakemake clears SLURM_CONF, so jobs find the config only in its usual place.
        for link in (USUAL / "slurm.conf", USUAL / "gres.conf"):
            if not link.exists():
                link.unlink(missing_ok=True)  # dangling, from a test that was killed
            link.symlink_to(folder / link.name)
            stack.callback(link.unlink)
        output = stack.enter_context(log.open("w"))

        def start(*command):
            daemon = subprocess.Popen(command, stdout=output, stderr=output)
            daemons.append(stack.enter_context(daemon))
            stack.callback(daemon.terminate)

        def state():
            command = ["sinfo", "--noheader", "--format=%T"]
            return subprocess.run(command, capture_output=True, text=True).stdout

        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{name}" for option, name in files.items()]
        start("/usr/sbin/munged", "--foreground", "--force", *options)
        _wait_for((folder / "munge.socket").exists, log)
        start("/usr/sbin/slurmctld", "-D")
        start("/usr/sbin/slurmd", "-D")
        _wait_for(lambda: state().strip() == "idle", log)
        yield daemons
