# Rounds of DAgger against as many more demonstrations, on the tasks that cloning does worst on:
# rollbook run agents --params workflow/presets/dagger.yaml
tasks: [box-close-v3, disassemble-v3, soccer-v3, stick-pull-v3, sweep-into-v3]
collect:
  episodes: 100
  noise: {share: 0.5, std: 0.2}
render: {cameras: []}
replay: {packed: true}
agents:
  demonstrations: &policy
    steps: 6000
    seeds: [0, 1, 2]
    evaluate: {episodes: 100, batch_size: 10, videos: 0}
    sweep: {data.episodes: [50, 75, 100]}
  dagger:
    <<: *policy
    data: {episodes: 50}
    dagger: {episodes: 25}
    sweep: {dagger.rounds: [1, 2]}
