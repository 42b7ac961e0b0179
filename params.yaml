# Every parameter of the pipeline. docs/parameters.md has the details.

# Names, MT10 or MT50.
tasks: [reach-v3, door-open-v3, drawer-open-v3, pick-place-v3]

collect:
  episodes: 20 # successful episodes for each task
  seed: 0 # fixes every start
  max_attempts: null # null: 20 + 5 * episodes
  keep_failures: false # true: store failed attempts too, labelled
  noise:
    share: 0.5 # the share of attempts whose actions get noise
    std: 0.2 # its standard deviation; actions lie in [-1, 1]
  instructions:
    file: null # a JSON file of your own wordings; null: the built-in catalogue
    pick: first # first, random (one for the task) or per_episode

render:
  # From topview, corner, corner2, corner3, corner4, behindGripper, gripperPOV; []: states only.
  cameras: [corner4, gripperPOV]
  size: 256 # one side, or [height, width]
  backend: cpu # cpu needs no OpenGL; mujoco is MuJoCo's own renderer, on a GPU if there is one
  quality: stock # fast: coarser shadows and no reflections
  orientation: upright # upright, raw or flip_vertical
  goal_marker: correct # correct, hidden or upstream
  layout: chw # chw or hwc

validate:
  tolerance: 1.0e-5 # how far a stored value may lie from its simulated one
  max_idle_share: 0.5 # the largest share of steps in which nothing moves
  action_limit: null # the largest size of an action; null: 1 for Meta-World, else unchecked
  accept: [] # checks whose failures only warn

export:
  formats: [rlds] # for each task: any of rlds, lerobot, zarr
  merged: [lerobot] # formats in which all tasks are also written as one dataset
  val_share: 0.1 # the share of episodes in the val split
  jpeg_quality: 95 # RLDS images: 1 to 100
  video_crf: 18 # LeRobot videos: 1 (best) to 51
  fps: null # LeRobot's steps a second; null: the source's own

# Any of the four sections above, for one task. For example:
#   overrides:
#     pick-place-v3:
#       collect: {episodes: 50}
overrides: {}

# Other people's datasets (RLDS, zarr or LeRobot), to validate and export. For example:
#   sources:
#     bridge: {path: ~/tensorflow_datasets/bridge_dataset, validate: {accept: [flags]}}
sources: {}

agents:
  state_bc: # any name
    kind: bc # behaviour cloning from states
    tasks: null # null: all of the tasks above
    seeds: [0] # trained and scored once for each
    steps: 4000 # gradient steps
    batch_size: 256 # samples a step
    learning_rate: 1.0e-3 # the peak of the schedule
    width: 256 # units a layer
    depth: 3 # residual blocks
    evaluate:
      episodes: 50 # unseen starts for each task
      seed: 0 # fixes those starts
