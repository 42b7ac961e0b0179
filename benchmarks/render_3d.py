"""What depth, segmentation and a point cloud add to the CPU time of drawing Meta-World."""

from contextlib import closing

import numpy as np
from record import publish, timed

from rollbook.rendering.config import RenderConfig
from rollbook.sim.cameras import Cameras
from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.suites.metaworld.tasks import MT50

ONE = {"cameras": "corner4", "size": 128}
CONFIGS = {
    "rgb": {},
    "with_depth_and_segmentation": {"modalities": "rgb,depth,segmentation"},
    "one_camera_at_128": ONE,
    "with_1024_points": ONE | {"modalities": "rgb,points"},
}


def main() -> None:
    seconds = dict.fromkeys(CONFIGS, 0.0)
    for task in MT50[::10]:
        simulator, poses = MetaWorld(task), []
        simulator.reset(0)
        for _ in range(60):
            poses.append(simulator.pose("correct"))
            simulator.step(simulator.expert_action())
        for name, config in CONFIGS.items():
            with closing(Cameras(simulator, RenderConfig.parse(config))) as cameras:
                shots = [cameras.shoot(simulator)._replace(pose=each) for each in poses]
                cameras.draw(shots[:1])
                seconds[name] += min(timed(lambda: cameras.draw(shots))[0] for _ in range(3))  # noqa: B023
    plain, deep, small, cloud = np.array([*seconds.values()])
    ratios = {
        "depth_and_segmentation_over_rgb": deep / plain,
        "cloud_over_its_picture": (cloud - small) / small,
    }
    publish("render_3d", {name: round(float(each), 2) for name, each in ratios.items()})


if __name__ == "__main__":
    main()
