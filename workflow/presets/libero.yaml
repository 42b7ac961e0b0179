# One policy from pixels and language for LIBERO's spatial and object suites, on 2 cores:
# rollbook run agents --params workflow/presets/libero.yaml
# It learns from the scripted experts, so its score does not compare with one from people's data.
tasks: [libero-spatial, libero-object]
collect:
  episodes: 30
  noise: {share: 0.8, std: 0.2}
render:
  cameras: [agentview, robot0_eye_in_hand]
  size: 96
  frames: jpeg # so that the loader decodes no frame that it does not need
replay: {enabled: false}
export: {formats: [], merged: []}
agents:
  pixel_bc:
    inputs: pixels
    note: Trained on scripted demonstrations
    steps: 6000
    batch_size: 48
    learning_rate: 2.0e-3
    window: 1
    pixels: {size: 72, layers: 2}
    evaluate: {protocol: openpi, batch_size: 2, videos: 0}
