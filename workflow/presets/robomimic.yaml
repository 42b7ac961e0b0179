# Data for robomimic, in data/exports/for_robomimic:
#   rollbook run --params workflow/presets/robomimic.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 50}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    robomimic: {}
agents: {}
