# Every parameter of the pipeline. docs/parameters.md has the details.

# Meta-World's tasks, its suites MT10 and MT50, or your own from workflow/plugins/.
tasks: [reach-v3, door-open-v3, drawer-open-v3, pick-place-v3]

# A task or a source with more episodes is worked on by several jobs, to the same bytes.
episodes_per_job: 200

collect:
  episodes: 40 # successful episodes for each task
  seed: 0 # fixes every start
  max_attempts: null # null: 20 + 5 * episodes
  keep_failures: false # true: store failed attempts too, labelled
  noise:
    share: 0.5 # the share of attempts whose actions get noise
    std: 0.2 # its standard deviation, where actions lie in [-1, 1]
  instructions:
    file: null # a JSON file of your own instructions; null: the tasks' own
    pick: first # first, random (one for the task) or per_episode
    hold_out: 0 # the last instructions of each task, kept for testing a policy's language

render:
  # From topview, corner, corner2, corner3, corner4, behindGripper, gripperPOV; []: states only.
  cameras: [corner4, gripperPOV]
  size: 256 # one side, or [height, width]
  backend: cpu # cpu needs no OpenGL; mujoco is MuJoCo's own renderer, on a GPU if there is one
  quality: stock # fast: coarser shadows and no reflections
  orientation: upright # upright, raw or flip_vertical
  goal_marker: correct # correct, hidden or upstream
  layout: chw # chw or hwc
  frames: lossless # lossless, jpeg, video, or on_demand: drawn again whenever they are read
  modalities: [rgb] # any of rgb, depth, segmentation, points; see docs/cameras.md

validate:
  tolerance: 1.0e-5 # how far a stored value may lie from its simulated one
  max_idle_share: 0.5 # the largest share of steps in which nothing moves
  action_limit: null # the largest size of an action; null: the task's own bounds
  accept: [] # checks whose failures only warn

replay:
  enabled: true # false: no keyframe buffer
  cameras: [] # the rendered cameras that records hold
  augment_every: 10 # frames from one chain's start to the next; 0: one chain a demo
  path_tolerance: 0.02 # metres that the hand may stray from the lines between keyframes
  packed: false # true: the records in one zip file, which `rollbook export --format yarr` unpacks

export:
  formats: [rlds] # for each task: any of rlds, lerobot, zarr, hdf5, minari
  merged: [lerobot] # formats in which all tasks are also written as one dataset
  val_share: 0.1 # the share of episodes in the val split
  jpeg_quality: 95 # RLDS images: 1 to 100
  video_crf: 18 # LeRobot videos: 1 (best) to 51
  fps: null # LeRobot's steps a second; null: the source's own

report:
  episodes: 3 # episodes with videos and charts on each task's page
  show: [] # the numbers of episodes to show in place of the first ones

# Any of the six sections above, for one task. For example:
#   overrides:
#     pick-place-v3:
#       collect: {episodes: 50}
overrides: {}

# Other people's datasets (LeRobot, RLDS, HDF5, Minari or zarr), to validate and export. For example:
#   sources:
#     bridge: {path: ~/tensorflow_datasets/bridge_dataset, validate: {accept: [flags]}}
sources: {}

# Datasets derived from tasks and sources. For example:
#   datasets:
#     trimmed: {from: [reach-v3], transforms: [trim_idle]}
#     curated: {from: [bridge], without_findings: true, where: mark != 'bad'}
datasets: {}

agents:
  state_bc: # any name
    kind: bc # behaviour cloning
    inputs: state # state; or pixels or points, with language
    head: l1 # l1, or flow: for data in which a task is done in several ways
    tasks: null # null: all of the tasks above
    seeds: [0] # trained and scored once for each
    init: null # another agent's name, or a folder, to start from its weights
    sweep: {} # such as {data.episodes: [5, 10, 20]}; see docs/experiments.md
    steps: 4000 # gradient steps
    batch_size: 256 # samples in each step
    learning_rate: 1.0e-3 # the peak of the schedule
    width: 256 # units in each layer
    depth: 3 # residual blocks
    threads: 1 # threads that torch uses; the weights depend on their number
    device: auto # auto, cpu or cuda
    select:
      checkpoints: 2 # the last few, or all, play starts apart from the test's, and the best is chosen
      episodes: 5 # those starts, for each task
    evaluate:
      episodes: 50 # unseen starts for each task
      seed: 0 # fixes those starts
      batch_size: 5 # episodes played side by side
      videos: 1 # successes, and failures, to film for each task

  # A policy from the frames and instructions. It takes the keys above, and these:
  #   pixel_bc:
  #     inputs: pixels
  #     window: 2 # frames that it sees
  #     chunk: 8 # actions that it predicts
  #     execute: 4 # actions executed from each predicted chunk
  #     pixels:
  #       size: 96 # what frames are resized to
  #       encoder: keypoints # or a pretrained ResNet, such as resnet18.a1_in1k
  #       crop: 0.97 # the share of a side that the random shift keeps
  #       channels: 32 # channels of the convolutions
  #       position_weight: 1.0 # weight of the loss on the object's and the goal's place
  #       language: learned # or a sentence encoder's name or folder
  #     more_evaluations: # by name; each changes some keys of `evaluate`
  #       new_words: {instruction_set: held_out} # needs collect.instructions.hold_out
  #       stock: {backend: mujoco}

  invaders:
    kind: dqn # deep Q-learning on an Atari game
    note: Too short to learn; see the preset space_invaders # shown beside its scores
    seeds: [0]
    env:
      env_id: ALE/SpaceInvaders-v5 # any game of ale-py
      gray_scale: true # false: colour
      resize: 84 # one side, [height, width], or false
      frame_stack: 4 # frames that it sees
      reward_clip: clip # for learning: clip to [-1, 1], scale by a tenth, or none; scores are raw
      noop_reset: true # start after up to 30 frames of doing nothing
      max_skip: 4 # frames that an action lasts
      sticky_actions: 0.25 # the chance that a frame repeats the action before it
    steps: 6000 # actions, over all games
    num_envs: 8 # games played at once
    network: small # small or nature
    dueling: true # separate heads for the state's value and the actions' advantages
    double: true # one network picks the next action, and the other values it
    n_step: 5 # rewards summed before bootstrapping
    gamma: 0.99 # the discount
    life_loss_ends_return: true # carry no value past a lost life
    epsilon: {start: 1.0, end: 0.01, steps: 3000} # the chance of a random action, falling in a line
    capacity: 200000 # steps that the experience memory holds
    learning_starts: 1000 # steps before the first update
    train_every: 8 # steps for each update
    target_every: 1000 # steps for each copy to the target network
    batch_size: 32 # samples an update
    learning_rate: 3.0e-4 # the learning rate of Adam
    evaluate:
      episodes: 10 # full games
      epsilon: 0.01 # the chance of a random action in them
    record:
      episodes: 2 # games kept as a dataset; 0: none
      max_steps: 2000 # at which a kept game is cut off

  navigation:
    kind: maml # learns to adapt to a new task from a few episodes
    note: A short run; see the preset navigation
    seeds: [0]
    env:
      # navigation, bandit, cheetah_direction, cheetah_velocity, ML1, ML10, ML45, or your own
      family: navigation
      horizon: 100 # steps an episode
      options: {low: -0.5, high: 0.5, action_scale: 1} # the family's own
    hidden_sizes: [64, 64] # widths of the policy's hidden layers
    nonlinearity: relu # tanh or relu
    iterations: 20 # TRPO steps
    meta_batch_size: 20 # tasks an iteration
    episodes: 20 # episodes of a task, before each inner step and after the last
    inner_steps: 1 # adaptation steps; 0: plain TRPO on all tasks
    inner_rate: 0.1 # the learning rate of adaptation
    first_order: false # true: leave out the second derivatives
    gamma: 0.99 # the discount
    gae_lambda: 0.9 # lambda of the advantage estimate
    max_kl: 0.02 # the size of a TRPO step
    final_max_kl: null # what that falls to, in a line; null: it stays
    cg_iterations: 10 # steps of conjugate gradients
    cg_damping: 1.0e-5 # added to the Fisher matrix's diagonal
    line_search_steps: 15 # tries at a step that helps and keeps within max_kl
    line_search_ratio: 0.8 # by which each try shrinks
    evaluate: # the meta-test
      batches: 2 # batches of unseen tasks
      seed: 0 # fixes them
      meta_batch_size: 40 # tasks a batch
      inner_steps: 3 # null: as in training
      later_rate: 0.025 # learning rate of the steps after the first; null: inner_rate
