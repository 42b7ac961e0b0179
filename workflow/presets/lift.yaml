# A thousand episodes from the three demonstrations of lifting a cube that people recorded for
# robosuite. docs/generating.md says where demo.hdf5 is.
# rollbook run agents --params workflow/presets/lift.yaml
tasks: []
export: {formats: []}
sources:
  people:
    path: demo.hdf5
    simulate: {mode: states}
    render: {size: 72, frames: jpeg}
    validate: {accept: [idle_steps]}
datasets:
  more: {from: [people], generate: {episodes: 1000}}
agents:
  state: &state
    data: {from: [more]}
    observations: [robot0_eef_pos, robot0_eef_quat, robot0_gripper_qpos, cube_pos, cube_quat]
    chunk: 8
    steps: 5000
    evaluate: &test {episodes: 100, videos: 0}
  pixels: &pixels
    inputs: pixels
    data: {from: [more]}
    window: 1
    steps: 4000
    learning_rate: 2.0e-3
    pixels: {size: 64}
    evaluate: *test
  state_alone: {<<: *state, data: {from: [people]}}
  pixels_alone: {<<: *pixels, data: {from: [people]}}
