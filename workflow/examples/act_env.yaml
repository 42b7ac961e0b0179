channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.10=cpu* # for a GPU, =cuda*
  - torchvision=0.25=cpu*
  - pip
  - pip:
      - lerobot==0.7.1
      - accelerate==1.16.0
      - av==15.1.0
      - datasets==5.2.0
      - jsonlines==4.0.0
      - msgpack==1.2.4
      - websockets==17.4
