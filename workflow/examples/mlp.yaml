# The model of mlp.py against behaviour cloning, at 5, 20 and 50 demonstrations.
tasks: [pick-place-v3]
collect: {episodes: 50, noise: {share: 0.5}}
render: {cameras: []}
agents:
  bc:
    steps: 2000
    sweep: {data.episodes: [5, 20, 50]}
    seeds: [0, 1, 2]
    evaluate: {episodes: 50}
  mine:
    kind: mlp
    options: {width: 256, chunk: 4, steps: 2000}
    sweep: {data.episodes: [5, 20, 50]}
    seeds: [0, 1, 2]
    evaluate: {episodes: 50, execute: 2}
