# rollbook run --params workflow/presets/mt10.yaml
tasks: MT10
collect:
  episodes: 50
  noise: {share: 0.5, std: 0.2}
agents:
  state_bc:
    kind: bc
    steps: 10000
