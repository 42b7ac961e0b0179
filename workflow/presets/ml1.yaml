# MAML on one Meta-World task with hidden goals: rollbook run --params workflow/presets/ml1.yaml
agents:
  ml1_reach:
    kind: maml
    env: {family: ML1, horizon: 150, options: {task: reach-v3}}
    iterations: 110
    meta_batch_size: 10
    episodes: 5
    gamma: 0.95
    gae_lambda: 0.8
    max_kl: 0.03
    evaluate: {batches: 1, meta_batch_size: 40}
