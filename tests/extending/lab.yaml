# Every stage that runs a plugin's code, with lab.py.
tasks: [puck]
collect: {episodes: 12}
render: {size: 32}
replay: {enabled: false}
export: {formats: [npy]}
report: {episodes: 1}
datasets:
  short:
    from: [slide]
    transforms: [trim_idle, {scale_reward: {by: 2, longest: 9}}]
agents:
  mine:
    kind: nearest
    options: {neighbours: 2}
    data: {from: [short]}
    tasks: [puck]
    evaluate: {episodes: 5}
  coached:
    kind: nearest
    inputs: state
    tasks: [slide]
    dagger: {rounds: 1, episodes: 2}
    evaluate: {episodes: 2, videos: 0}
    sweep: {data.episodes: [2]}
  unplayed:
    kind: nearest
    data: {from: [short]}
    tasks: []
