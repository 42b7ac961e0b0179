# Data for Octo, in data/exports/for_octo:
#   rollbook run --params workflow/presets/octo.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 50}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    octo:
      merged: true
agents: {}
