# Data for LeRobot's policies, to be scored by lerobot-eval, in data/exports/for_lerobot:
#   rollbook run --params workflow/presets/lerobot.yaml
tasks: [pick-place-v3, drawer-open-v3]
collect: {episodes: 50}
render: {cameras: []} # it gets pictures of its own
replay: {enabled: false}
export:
  formats: []
  for:
    lerobot:
      merged: true
      # options: {texts: PATH/lerobot/sim/integrations/metaworld_config.json}
agents: {}
