# snakemake --profile profiles/slurm
executor: slurm
default-resources:
  # Without these two, SLURM's defaults hold.
  # slurm_partition: compute
  # slurm_account: my_lab
  tmpdir: system_tmpdir
jobs: 100
# Each retry asks for twice the memory and time, and goes on from where the job was.
retries: 2
# A task's short jobs then share a submission. A manifest is never left half written.
keep-incomplete: true
# For the pages and replay buffers, which are built where Snakemake runs.
local-cores: 2
# Seconds for a shared file system to show what another node wrote.
latency-wait: 60
# sacct hangs on a cluster without accounting.
slurm-status-command: squeue
