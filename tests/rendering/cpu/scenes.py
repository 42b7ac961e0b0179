"""Small MuJoCo models, drawn by either back end."""

from contextlib import closing

import mujoco
import numpy as np

from rollbook.rendering.config import RenderConfig
from rollbook.rendering.cpu.assets import Assets
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.lister import Lister
from rollbook.rendering.looks import LookContext
from rollbook.rendering.pose import Pose
from rollbook.rendering.renderer import make_renderer

SUN = '<light directional="true" pos="1 -1 2" dir="-1 1 -2" diffuse=".4 .4 .4"/>'
FLOOR = '<geom type="plane" size="2 2 .1" pos="0 0 -.3" material="floor"/>'
_MODEL = """
<mujoco>
  <statistic extent="2"/>
  <visual><headlight ambient=".3 .3 .3"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".9 .2 .1" rgb2="0 .3 1" width="32" height="32"/>
    <texture name="flat" type="2d" builtin="checker" rgb1=".2 .2 .2" width="64" height="32"/>
    <texture name="cube" type="cube" builtin="checker" rgb1="1 .5 0" mark="cross" width="40"/>
    <material name="floor" texture="flat" texrepeat="5 3" reflectance=".4"/>
    <material name="cube" texture="cube"/>
    <material name="uniform" texture="flat" texuniform="true" texrepeat="9 9" emission=".3"/>
    <mesh name="wedge" vertex="0 0 0  .4 0 0  0 .4 0  0 0 .4"/>
    {assets}
  </asset>
  <worldbody>
    <camera name="corner" pos="0 -1.2 .4" xyaxes="1 0 0 0 .3 1" fovy="60"/>
    {world}
  </worldbody>
  {extra}
</mujoco>
"""


def model_of(world, assets="", extra=""):
    return mujoco.MjModel.from_xml_string(_MODEL.format(world=world, assets=assets, extra=extra))


def pose_of(model):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return Pose.of(data)


def scene_of(model):
    lister = Lister(model, RenderConfig(cameras="corner"))
    lister.show("corner", lister.take(pose_of(model), LookContext())["corner"])
    return Scene(Assets(model), listing := lister.listing()), listing


def draw(model, poses, workers=1, **config):
    config = RenderConfig(**{"cameras": "corner", "size": (90, 124)} | config)
    with closing(make_renderer(model, config, workers)) as renderer:
        return np.stack(list(renderer.draw(poses).values()))


def psnr(first, second):
    return 10 * np.log10(255**2 / max(np.mean((first.astype(float) - second) ** 2), 1e-3))
