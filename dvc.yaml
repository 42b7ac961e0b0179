# DVC versions the results; Snakemake decides what to compute.
#   .watched: `rollbook watch` points these links at all else that the jobs read, such as sources,
#     plugins, their files and simulators, and adds to them if they are too few. They are outputs,
#     since DVC stops at a dependency that is missing, as in a clone on another machine.
#   persist: DVC would otherwise delete a stage's outputs before it runs.
#   mkdir: an output must exist even when the parameters leave it empty.
stages:
  datasets:
    cmd: mkdir -p data/episodes data/datasets data/validation && snakemake datasets && rollbook watch datasets
    params:
      - params.yaml:
    outs:
      - .watched/keys
      - data/episodes: {persist: true}
      - data/datasets: {persist: true}
      - data/validation: {persist: true}
      - .watched/1: &link {persist: true, cache: false}
      - .watched/2: *link
      - .watched/3: *link
      - .watched/4: *link
      - .watched/5: *link
      - .watched/6: *link
      - .watched/7: *link
      - .watched/8: *link
      - .watched/9: *link
      - .watched/10: *link
      - .watched/11: *link
      - .watched/12: *link
      - .watched/13: *link
      - .watched/14: *link
      - .watched/15: *link
      - .watched/16: *link
  exports:
    cmd: mkdir -p data/replay data/rlds data/lerobot data/zarr data/exports data/results && snakemake exports && rollbook watch exports
    deps: [.watched/keys, data/episodes, data/datasets, data/validation]
    outs:
      - data/replay: {persist: true}
      - data/rlds: {persist: true}
      - data/lerobot: {persist: true}
      - data/zarr: {persist: true}
      - data/exports: {persist: true}
      - data/results: {persist: true}
      - .watched/exports-1: *link
      - .watched/exports-2: *link
      - .watched/exports-3: *link
      - .watched/exports-4: *link
  agents:
    cmd: mkdir -p data/models data/evaluations data/recordings && snakemake agents && rollbook watch agents
    deps: [.watched/keys, data/episodes, data/datasets, data/validation, data/rlds, data/lerobot, data/zarr, data/exports]
    outs:
      - data/models: {persist: true}
      - data/evaluations: {persist: true}
      - data/recordings: {persist: true}
      - .watched/agents-1: *link
      - .watched/agents-2: *link
      - .watched/agents-3: *link
      - .watched/agents-4: *link
      - .watched/agents-5: *link
      - .watched/agents-6: *link
      - .watched/agents-7: *link
      - .watched/agents-8: *link
      - .watched/agents-9: *link
      - .watched/agents-10: *link
      - .watched/agents-11: *link
      - .watched/agents-12: *link
  reports:
    cmd: snakemake reports
    deps:
      - .watched/keys
      - data/episodes
      - data/datasets
      - data/validation
      - data/replay
      - data/results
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
