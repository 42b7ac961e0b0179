# Every built-in stage, on as little as it can run on.
tasks: [handle-press-v3]
episodes_per_job: 2
collect: {episodes: 3, noise: {share: 0.5}, instructions: {hold_out: 1}}
render: {size: 32}
replay: {cameras: [corner4]}
export: {formats: [rlds, lerobot, zarr, hdf5, minari], val_share: 0.3}
report: {episodes: 1}
agents:
  state:
    steps: 200
    width: 32
    depth: 1
    evaluate: {episodes: 2}
  pixels:
    inputs: pixels
    steps: 5
    width: 16
    depth: 1
    batch_size: 4
    chunk: 50
    execute: 50
    pixels: {size: 16, channels: 4}
    evaluate: {episodes: 1, videos: 0, instruction_set: held_out}
  game:
    kind: dqn
    env: {max_frames: 300}
    steps: 96
    num_envs: 2
    capacity: 200
    learning_starts: 32
    batch_size: 4
    evaluate: {episodes: 2, videos: 1}
    record: {episodes: 1, max_steps: 20}
  meta:
    kind: maml
    env: {horizon: 10}
    hidden_sizes: [8]
    iterations: 2
    meta_batch_size: 2
    episodes: 3
    evaluate: {batches: 1, meta_batch_size: 2}
