# Spoil a third of an arm's demonstrations, drop what validation finds, and compare the policies:
# rollbook run agents --params workflow/presets/curation.yaml
tasks: [pick-place-v3]
collect: {episodes: 200}
render: {cameras: []}
replay: {enabled: false}
export: {formats: [], merged: [], val_share: 0}
datasets:
  damaged: {from: [pick-place-v3], transforms: [spoil: {share: 0.3, seed: 1}]}
  copies:
    from: [pick-place-v3]
    episodes: 10
    transforms: [spoil: {share: 1, faults: near_duplicate, seed: 1}]
  spoilt: {from: [damaged, copies]}
  curated: {from: [spoilt], without_findings: true}
agents:
  clean: &policy
    data: {from: [pick-place-v3]}
    steps: 3000
    seeds: [0, 1, 2]
    evaluate: {episodes: 100, batch_size: 20, videos: 0}
  spoilt: {<<: *policy, data: {from: [spoilt]}}
  curated: {<<: *policy, data: {from: [curated]}}
compare: {baseline: spoilt}
