# DQN on a laptop: rollbook run --params workflow/presets/space_invaders.yaml
agents:
  invaders:
    kind: dqn
    env: {env_id: ALE/SpaceInvaders-v5, reward_clip: clip, sticky_actions: 0.25}
    steps: 500000
    n_step: 10
    evaluate: {episodes: 100}
    more_evaluations:
      random: {epsilon: 1, videos: 0}
