# MAML learns to run either way: rollbook run --params workflow/presets/cheetah.yaml
agents:
  cheetah:
    kind: maml
    env: {family: cheetah_direction, horizon: 100}
    iterations: 100
    meta_batch_size: 10
    gamma: 0.95
    gae_lambda: 0.8
    max_kl: 0.03
    evaluate: {batches: 1, meta_batch_size: 40, inner_steps: 3, later_rate: 0.05}
