# The parameters for pusht.py: rollbook run agents --params workflow/examples/pusht.yaml
# pusht.zarr holds Diffusion Policy's demonstrations, which people recorded (Chi et al., 2023).
tasks: [pusht]
sources:
  people: {path: pusht.zarr, export: {formats: []}}
datasets:
  demos:
    from: [people]
    transforms: [pusht_finish, pusht_features]
    export: {formats: []}
  mirrored:
    from: [people]
    transforms: [pusht_finish, pusht_mirror, pusht_features]
    export: {formats: []}
agents:
  flow: &policy
    head: flow
    data: {from: [demos, mirrored]}
    tasks: [pusht]
    observations: [features]
    relative_to: state[0:2]
    window: 2
    chunk: 16
    execute: 4
    average: 0.999
    steps: 40000
    evaluate: {episodes: 500, batch_size: 25}
  l1:
    <<: *policy
    head: l1
