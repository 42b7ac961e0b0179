# Data for RVT, and SAM2Act without its memory, in data/exports/for_rvt:
#   rollbook run --params workflow/presets/rvt.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 10}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    rvt:
      options: {language: google-t5/t5-small} # docs/programs.md says how to use CLIP RN50
agents: {}
