# What 100 episodes that are generated from 3 demonstrations are worth, on the 22 tasks of
# Meta-World that are not easy: rollbook run agents --params workflow/presets/generated.yaml
tasks: &tasks
  - assembly-v3
  - basketball-v3
  - bin-picking-v3
  - box-close-v3
  - coffee-pull-v3
  - coffee-push-v3
  - disassemble-v3
  - hammer-v3
  - hand-insert-v3
  - peg-insert-side-v3
  - pick-out-of-hole-v3
  - pick-place-v3
  - pick-place-wall-v3
  - push-back-v3
  - push-v3
  - push-wall-v3
  - shelf-place-v3
  - soccer-v3
  - stick-pull-v3
  - stick-push-v3
  - sweep-into-v3
  - sweep-v3
collect:
  episodes: 100
  noise: {share: 0.5, std: 0.2}
render: {cameras: []}
replay: {enabled: false}
export: {formats: []}
datasets:
  more:
    from: *tasks
    generate: {demonstrations: 3, episodes: 100, noise: 0.15, max_attempts: 3000}
agents:
  three: &policy
    data: {from: *tasks, episodes: 3}
    steps: 15000
    evaluate: {episodes: 20, batch_size: 10, videos: 0}
  generated: {<<: *policy, data: {from: [more]}}
  expert: {<<: *policy, data: {from: *tasks}}
