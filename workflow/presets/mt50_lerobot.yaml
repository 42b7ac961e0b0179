# All 50 tasks as one LeRobot dataset, with no other copy of the frames:
# rollbook run --params workflow/presets/mt50_lerobot.yaml
tasks: MT50
collect:
  episodes: 50
render:
  cameras: [corner4, gripperPOV]
  size: 256
  frames: on_demand
replay:
  packed: true
export:
  formats: []
  merged: [lerobot]
