# rollbook run --params workflow/presets/mt50.yaml
tasks: MT50
collect:
  episodes: 50
  noise: {share: 0.5, std: 0.2}
agents:
  state_bc:
    kind: bc
    steps: 30000
