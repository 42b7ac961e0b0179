# Data for 3D Diffusion Policy, in data/exports/for_dp3:
#   rollbook run --params workflow/presets/dp3.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 10}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    dp3: {}
agents: {}
