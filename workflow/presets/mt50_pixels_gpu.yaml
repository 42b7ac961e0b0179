# One policy from pixels and language for all 50 tasks, on a GPU with 40 GB:
# rollbook run agents --params workflow/presets/mt50_pixels_gpu.yaml
tasks: MT50
collect:
  episodes: 80
  noise: {share: 0.7, std: 0.3}
  instructions: {pick: per_episode}
render:
  cameras: [corner4, behindGripper, gripperPOV]
  size: 96
replay: {packed: true}
export: {formats: []}
agents:
  pixel_bc:
    inputs: pixels
    device: cuda
    steps: 20000
    batch_size: 256
    learning_rate: 1.5e-3
    width: 512
    average: 0.999
    pixels: {size: 96, crop: 0.95, channels: 64, layers: 3}
    evaluate: {batch_size: 10, videos: 0}
