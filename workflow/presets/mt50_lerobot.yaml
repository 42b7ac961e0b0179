# All 50 tasks as one LeRobot dataset, with frames that are drawn straight into video:
# rollbook run --params workflow/presets/mt50_lerobot.yaml
tasks: MT50
collect:
  episodes: 50
render:
  cameras: [corner4, gripperPOV]
  size: 256
  frames: video
replay:
  packed: true
export:
  formats: []
  merged: [lerobot]
