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
replay:
  packed: true
agents:
  pixel_bc: &policy
    inputs: pixels
    steps: 6000
    learning_rate: 2.0e-3
    depth: 2
    pixels: {size: 80}
    more_evaluations:
      held_out: {instruction_set: held_out, episodes: 20, videos: 0}
      cpu: {episodes: 10, videos: 0} # the starts of the next, to compare the two pictures
      mujoco: {backend: mujoco, episodes: 10, videos: 0} # the only job here that needs OpenGL
  pixel_minilm:
    <<: *policy
    pixels: {size: 80, language: sentence-transformers/all-MiniLM-L6-v2}
    evaluate: {episodes: 20, videos: 0}
    more_evaluations:
      held_out: {instruction_set: held_out}
