# DVC versions the results; Snakemake decides what to compute.
#   always_changed: artifact keys also cover plugins, simulator versions, instruction files and outside
#     datasets, which DVC cannot see. Snakemake returns at once when nothing is stale.
#   persist: DVC would otherwise delete a stage's outputs before it runs.
#   mkdir: an output must exist even when the parameters leave it empty.
stages:
  datasets:
    cmd: mkdir -p data/episodes data/datasets data/validation && snakemake datasets
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/episodes: {persist: true}
      - data/datasets: {persist: true}
      - data/validation: {persist: true}
  exports:
    cmd: mkdir -p data/replay data/rlds data/lerobot data/zarr data/exports && snakemake exports
    always_changed: true
    deps: [data/episodes, data/datasets, data/validation]
    outs:
      - data/replay: {persist: true}
      - data/rlds: {persist: true}
      - data/lerobot: {persist: true}
      - data/zarr: {persist: true}
      - data/exports: {persist: true}
  agents:
    cmd: mkdir -p data/models data/evaluations data/recordings && snakemake agents
    always_changed: true
    deps: [data/episodes, data/datasets, data/validation, data/rlds]
    outs:
      - data/models: {persist: true}
      - data/evaluations: {persist: true}
      - data/recordings: {persist: true}
  reports:
    cmd: snakemake reports
    always_changed: true
    deps:
      - data/episodes
      - data/datasets
      - data/validation
      - data/replay
      - data/models
      - data/evaluations
      - data/recordings
    outs:
      - reports/pages: {persist: true}
      - reports/summary: {persist: true}
      - reports/index.html: {persist: true}
    metrics:
      - reports/metrics.json: {persist: true}
plots:
  - reports/summary/curves: {x: step, y: loss}
  - reports/summary/agents.csv: {template: bar_horizontal, x: success, y: agent}
  - reports/summary/tasks.csv: {template: bar_horizontal, x: mean_length, y: name}
