# All 50 tasks with two cameras, through validation, replay reports and RLDS:
# rollbook run --params workflow/presets/mt50_data.yaml
tasks: MT50
collect:
  episodes: 50
render:
  cameras: [corner4, gripperPOV]
  size: 256
replay:
  packed: true
