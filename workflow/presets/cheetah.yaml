# MAML learns to run either way: rollbook run --params workflow/presets/cheetah.yaml
agents:
  cheetah:
    kind: maml
    env: {family: cheetah_direction, horizon: 100}
    iterations: 100
    evaluate: {batches: 1, meta_batch_size: 40, inner_steps: 3, later_rate: 0.05}
