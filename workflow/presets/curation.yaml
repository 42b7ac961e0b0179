# Spoil a third of an arm's demonstrations, drop what validation finds, and compare the policies:
# rollbook run --params workflow/presets/curation.yaml
tasks: &tasks
  - assembly-v3
  - basketball-v3
  - bin-picking-v3
  - box-close-v3
  - coffee-pull-v3
  - pick-place-v3
  - shelf-place-v3
  - stick-pull-v3
collect: {episodes: 20}
render: {cameras: []}
replay: {enabled: false}
export: {formats: [], merged: [], val_share: 0}
datasets:
  damaged: {from: *tasks, transforms: [spoil: {share: 0.3, seed: 1}]}
  copies:
    from: *tasks
    where: episode == 0
    transforms: [spoil: {share: 1, faults: near_duplicate, seed: 1}]
  spoilt: {from: [damaged, copies]}
  # An aborted episode is right as far as it goes, and one with a spike in all but one step.
  curated:
    from: [spoilt]
    without_findings: [near_duplicate, dead_channel, action_lag, pause, jerky_motion]
agents:
  clean: &policy
    chunk: 16
    seeds: [0, 1, 2]
    evaluate: {episodes: 50, batch_size: 10, videos: 0}
  spoilt: {<<: *policy, data: {from: [spoilt]}}
  curated: {<<: *policy, data: {from: [curated]}}
compare: {baseline: spoilt}
