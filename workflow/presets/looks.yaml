# MT10 from pixels, trained with and without looks, and scored with and without:
# rollbook run agents --params workflow/presets/looks.yaml
tasks: MT10
collect:
  episodes: 50
  noise: {share: 0.5, std: 0.3}
render:
  cameras: [behindGripper, gripperPOV]
  size: 96
looks: # each episode gets a look of its own
  varied: {seed: 1}
  unseen: {seed: 2}
replay: {packed: true}
export: {formats: []}
agents:
  plain: &policy
    inputs: pixels
    steps: 8000
    batch_size: 128
    learning_rate: 2.0e-3
    depth: 2
    pixels: {size: 80}
    evaluate: {look: plain, videos: 0}
    more_evaluations:
      unseen: {look: unseen}
  with_looks:
    <<: *policy
    data: {from: [varied]}
