# Data for OpenVLA, in data/exports/for_openvla:
#   rollbook run --params workflow/presets/openvla.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 50}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    openvla:
      merged: true
agents: {}
