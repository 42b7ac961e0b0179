# LeRobot's own ACT, trained and served in an environment of its own:
#   rollbook run --params workflow/examples/act.yaml --use-conda
tasks: [handle-press-v3]
collect: {episodes: 20}
render: {cameras: [corner4], size: 96}
datasets:
  demos: # without the places of objects and goals, which a policy from pixels should not read
    from: [handle-press-v3]
    transforms:
      - drop: {fields: [state, qpos, qvel, hand_target]}
      - rename: {proprio: state}
agents:
  act:
    kind: command
    conda: workflow/examples/act_env.yaml
    code: [workflow/examples/act_server.py]
    data: {from: [demos], format: lerobot}
    options: {steps: 1000}
    train: >-
      HF_HUB_OFFLINE=1 lerobot-train --output_dir={out}/run --seed={seed} --steps={options.steps}
      --dataset.repo_id=local/{name} --dataset.root={data} --dataset.video_backend=pyav
      --policy.type=act --policy.push_to_hub=false --policy.pretrained_backbone_weights=null
      --policy.chunk_size=16 --policy.n_action_steps=16 --policy.dim_model=128
      --policy.dim_feedforward=512 --policy.optimizer_lr=1e-4 --policy.optimizer_lr_backbone=1e-4
      --batch_size=8 --num_workers=0 --trackio.enable=false
    serve: >-
      HF_HUB_OFFLINE=1 python workflow/examples/act_server.py
      {out}/run/checkpoints/last/pretrained_model {port}
    map:
      proprio: observation.state
      corner4: observation.images.corner4
    evaluate: {episodes: 20}
