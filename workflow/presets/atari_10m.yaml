# DQN with the standard settings for 10M steps. It needs 8 GB, and a GPU or days of CPU time.
agents:
  invaders_10m:
    kind: dqn
    env: {env_id: ALE/SpaceInvaders-v5, reward_clip: clip, sticky_actions: 0.25}
    steps: 10000000
    network: nature
    n_step: 3
    epsilon: {start: 1.0, end: 0.01, steps: 1000000}
    capacity: 1000000
    learning_starts: 80000
    train_every: 4
    target_every: 8000
    learning_rate: 1.0e-4
    evaluate: {episodes: 100}
    more_evaluations:
      random: {epsilon: 1, videos: 0}
