# MAML on 2D navigation, beside a policy that learns all tasks at once and then adapts alike:
# rollbook run --params workflow/presets/navigation.yaml
agents:
  maml: &run
    kind: maml
    env: {family: navigation, options: {action_scale: 1}}
    seeds: [0, 1, 2]
    nonlinearity: relu
    iterations: 120
    meta_batch_size: 40
    gae_lambda: 0.9
    max_kl: 0.02
    final_max_kl: 0.001
    evaluate: {batches: 10, meta_batch_size: 40, inner_steps: 3, later_rate: 0.025}
    more_evaluations:
      many_goals: {batches: 100, inner_steps: 1, seed: 1}
  pretrained:
    <<: *run
    note: Trained on all tasks without meta-learning
    inner_steps: 0
    more_evaluations: {}
    iterations: 40 # it has stopped improving by then
