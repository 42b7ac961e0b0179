# The model of mlp.py, trained on one task and then fine-tuned on a few episodes of a harder one.
tasks: [pick-place-v3, pick-place-wall-v3]
collect: {episodes: 50, noise: {share: 0.5}}
overrides:
  pick-place-wall-v3: {collect: {episodes: 10}}
render: {cameras: []}
replay: {enabled: false}
export: {formats: []}
agents:
  base:
    kind: mlp
    data: {from: [pick-place-v3]}
    options: {steps: 4000, rate: 0.001}
    seeds: [0, 1, 2]
    evaluate: {episodes: 50, execute: 2, videos: 0}
  scratch:
    kind: mlp
    data: {from: [pick-place-wall-v3]}
    options: {steps: 1000, rate: 0.001}
    seeds: [0, 1, 2]
    evaluate: {episodes: 50, execute: 2, videos: 0}
  tuned:
    kind: mlp
    init: base
    data: {from: [pick-place-wall-v3]}
    options: {steps: 1000, rate: 0.001}
    seeds: [0, 1, 2]
    evaluate: {episodes: 50, execute: 2, videos: 0}
compare: {baseline: scratch}
