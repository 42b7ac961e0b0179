# Data for SAM2Act+, in data/exports/for_sam2act:
#   rollbook run --params workflow/presets/sam2act.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 10}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    sam2act:
      options: {language: google-t5/t5-small} # docs/programs.md says how to use CLIP RN50
agents: {}
