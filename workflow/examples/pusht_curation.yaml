# Spoil a third of people's Push-T demonstrations, drop what validation finds, and compare the
# policies. It needs the plugin pusht.py, and pusht.zarr as for pusht.yaml:
# rollbook run --params workflow/examples/pusht_curation.yaml
tasks: [pusht]
episodes_per_job: 1000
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
  # An aborted episode is right as far as it goes, and one with a spike in all but one step.
  curated:
    from: [spoilt]
    without_findings: [near_duplicate, dead_channel, action_lag, pause, jerky_motion]
  strict: {from: [spoilt], without_findings: true}
  # What the policies read: each of the four with its features, as it is and mirrored.
  clean_plain: {from: [clean], transforms: &plain [pusht_features]}
  clean_mirrored: {from: [clean], transforms: &mirrored [pusht_mirror, pusht_features]}
  spoilt_plain: {from: [spoilt], transforms: *plain}
  spoilt_mirrored: {from: [spoilt], transforms: *mirrored}
  curated_plain: {from: [curated], transforms: *plain}
  curated_mirrored: {from: [curated], transforms: *mirrored}
  strict_plain: {from: [strict], transforms: *plain}
  strict_mirrored: {from: [strict], transforms: *mirrored}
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
  strict: {<<: *policy, data: {from: [strict_plain, strict_mirrored]}}
compare: {baseline: spoilt}
