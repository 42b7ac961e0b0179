# Policies from pixels and language: rollbook run --params workflow/presets/mt10.yaml
tasks: MT10
collect:
  episodes: 40
  noise: {share: 0.5, std: 0.3}
  instructions: {pick: per_episode, hold_out: 1}
render:
  cameras: [behindGripper, gripperPOV]
  size: 96
export:
  val_share: 0
overrides: # the tasks with small objects and goals
  reach-v3: &more {collect: {episodes: 100}}
  push-v3: *more
  pick-place-v3: *more
  peg-insert-side-v3: *more
agents:
  pixel_bc:
    inputs: pixels
