# One policy from states for all 50 tasks: rollbook run --params workflow/presets/mt50.yaml
tasks: MT50
collect:
  episodes: 50
  noise: {share: 0.5, std: 0.2}
render:
  cameras: [] # cameras would change no score; the preset mt50_data has them
replay:
  packed: true
agents:
  state_bc:
    steps: 24000
    select: {checkpoints: 2, episodes: 5}
