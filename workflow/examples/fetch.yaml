# The parameters for fetch.py: rollbook run --params workflow/examples/fetch.yaml
tasks: [fetch-pick-place]
collect:
  episodes: 100
  noise: {share: 0.5}
render: {size: 128}
agents:
  state_bc: {}
