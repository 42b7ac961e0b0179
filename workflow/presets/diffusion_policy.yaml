# Data for Diffusion Policy, in data/exports/for_diffusion_policy:
#   rollbook run --params workflow/presets/diffusion_policy.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 50}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    diffusion_policy: {}
agents: {}
