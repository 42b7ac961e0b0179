# Spoil a third of people's Push-T demonstrations, drop what validation finds, and compare the
# policies. It needs the plugin pusht.py, and pusht.zarr as for pusht.yaml:
# rollbook run agents --params workflow/examples/pusht_curation.yaml
tasks: [pusht]
export: {formats: [], merged: []}
sources: {people: pusht.zarr}
datasets:
  clean: {from: [people], transforms: [pusht_finish]}
  damaged: {from: [clean], transforms: [spoil: {share: 0.3, seed: 1}]}
  copies:
    from: [clean]
    episodes: 10
    transforms: [spoil: {share: 1, faults: near_duplicate, seed: 1}]
  spoilt: {from: [damaged, copies]}
  curated: {from: [spoilt], without_findings: true}
  # What the policies read: each of the three with its features, as it is and mirrored.
  clean_plain: {from: [clean], transforms: &plain [pusht_features]}
  clean_mirrored: {from: [clean], transforms: &mirrored [pusht_mirror, pusht_features]}
  spoilt_plain: {from: [spoilt], transforms: *plain}
  spoilt_mirrored: {from: [spoilt], transforms: *mirrored}
  curated_plain: {from: [curated], transforms: *plain}
  curated_mirrored: {from: [curated], transforms: *mirrored}
agents:
  clean: &policy
    data: {from: [clean_plain, clean_mirrored]}
    tasks: [pusht]
    observations: [features]
    relative_to: state[0:2]
    window: 2
    chunk: 16
    execute: 4
    average: 0.999
    steps: 10000
    seeds: [0, 1, 2]
    evaluate: {episodes: 200, batch_size: 25, videos: 0}
  spoilt: {<<: *policy, data: {from: [spoilt_plain, spoilt_mirrored]}}
  curated: {<<: *policy, data: {from: [curated_plain, curated_mirrored]}}
compare: {baseline: spoilt}
