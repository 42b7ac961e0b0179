"""`rollbook.Renderer` against `mujoco.Renderer`, feature by feature."""

import mujoco
import numpy as np
import pytest

import rollbook
from rollbook.rendering.opengl import create_context
from tests.rendering.cpu.scenes import FLOOR, SUN, model_of, psnr

pytestmark = pytest.mark.usefixtures("opengl")

SIZE = (90, 124)
BALL = '<body pos="0 0 .1"><freejoint/><geom size=".2" rgba=".3 .8 .4 1"/></body>'
SPOT = '<light pos="{} 1.5" dir="{} -1.5" diffuse=".6 .5 .4" attenuation=".8 .1 .05"/>'
LEFT, RIGHT = SPOT.format("-1 -.5", "1 .5"), SPOT.format("1 0", "-1 0")
HEIGHTS = " ".join(str(n * 7 % 5) for n in range(20))
ASSETS = f"""
<mesh name="mapped" vertex="0 0 0  .5 0 0  0 .5 0  0 0 .5" face="0 2 1  0 1 3  0 3 2  1 2 3"
  texcoord="0 0  2 0  0 1  1 2"/>
<mesh name="twins" vertex="0 0 0  .4 0 0  0 .2 0  0 0 .4  0 .3 0  .4 .3 0  0 .5 0  0 .3 .4"
  face="0 2 1  0 1 3  0 3 2  1 2 3  4 6 5  4 5 7  4 7 6  5 6 7"/>
<hfield name="hills" nrow="4" ncol="5" size=".5 .4 .15 .1" elevation="{HEIGHTS}"/>
<material name="shiny" reflectance=".6" rgba=".3 .3 .5 1"/>
<material name="tiles" texture="flat" texrepeat="2 2" texuniform="true" reflectance=".2"/>
"""
ENDS = '<site name="a" pos="-.5 0 .3"/><body><freejoint/><geom size=".05"/><site name="b"/></body>'
ROPE = '<tendon><spatial width=".03" {}><site site="a"/><site site="b"/></spatial></tendon>'
AT = 'name="other" pos="0 -1.2 .4" xyaxes="1 0 0 0 .3 1"'
SCENES = {
    "spotlight": (LEFT + FLOOR + BALL,),
    "three shadows": (LEFT + SUN + RIGHT + FLOOR + BALL,),
    "no light": (FLOOR + BALL, '<visual><headlight active="0"/></visual>'),
    "no samples": (SUN + FLOOR + BALL, '<visual><quality offsamples="0"/></visual>'),
    "textured mesh": (SUN + FLOOR + '<geom type="mesh" mesh="mapped" material="uniform"/>',),
    "concave glass": (SUN + FLOOR + '<geom type="mesh" mesh="twins" rgba="1 1 0 .3"/>',),
    "infinite plane": (
        SUN + BALL + '<geom type="plane" size="0 0 .1" pos="0 0 -.3" material="tiles"/>',
    ),
    "moving plane": (SUN + BALL + f'<body mocap="true" euler="9 0 0">{FLOOR}</body>',),
    "glass plane": (SUN + FLOOR + '<geom type="plane" size=".4 .4 .1" rgba="0 1 1 .5"/>',),
    "plane from behind": (SUN + FLOOR + BALL + '<geom type="plane" size="1 1 .1" pos="0 0 .6"/>',),
    "box mirror": (
        SUN + BALL + '<geom type="box" size=".5 .5 .02" pos="0 0 -.15" material="shiny"/>' + FLOOR,
    ),
    "height field": (
        SUN
        + FLOOR
        + '<geom type="hfield" hfield="hills" material="uniform" pos="0 0 -.1" euler="0 0 30"/>',
    ),
    "tendon": (SUN + FLOOR + ENDS, ROPE.format("")),
    "slack tendon": (SUN + FLOOR + ENDS, ROPE.format('range="0 1"')),
    "calibrated": (
        SUN
        + FLOOR
        + BALL
        + f'<camera {AT} resolution="124 90" sensorsize="4 3" focal="3 4" principal=".4 -.2"/>',
    ),
    "orthographic": (SUN + FLOOR + BALL + f'<camera {AT} orthographic="true" fovy="1.2"/>',),
    "empty": ("",),
}


@pytest.fixture
def both(monkeypatch):
    """Make the two renderers of a model."""
    monkeypatch.setattr(
        "mujoco.gl_context.GLContext", lambda w, h: create_context(w, h, 1), raising=False
    )
    made = []
    yield (
        lambda model: (
            made.extend(kind(model, *SIZE) for kind in (mujoco.Renderer, rollbook.Renderer)) or made
        )
    )
    for each in made:
        each.close()


def pictures(renderer, data, *arguments):
    renderer.update_scene(data, *arguments)
    colours = renderer.render()
    renderer.enable_depth_rendering()
    depth = renderer.render()
    renderer.enable_segmentation_rendering()
    objects = renderer.render()
    renderer.disable_segmentation_rendering()
    return colours, depth, objects


@pytest.mark.parametrize("name", SCENES)
def test_colour_depth_and_objects_agree_as_things_move(both, name):
    model = model_of(SCENES[name][0], ASSETS, *SCENES[name][1:])
    data, renderers = mujoco.MjData(model), both(model)
    for camera in (model.ncam - 1, model.ncam - 1, -1):
        data.qpos[:1] += 0.1
        data.mocap_pos[:, 2] -= 0.05
        mujoco.mj_forward(model, data)
        stock, ours = (pictures(each, data, camera) for each in renderers)
        assert [(each.shape, each.dtype) for each in ours] == [
            (each.shape, each.dtype) for each in stock
        ]
        assert psnr(ours[0], stock[0]) > 35
        assert (ours[2] == stock[2]).all(axis=-1).mean() > 0.995
        if (name, camera) != ("orthographic", 1):  # MuJoCo 3.3 reads that as if it had perspective
            assert np.isclose(ours[1], stock[1], rtol=1e-3, atol=1e-3).mean() > 0.99


def test_options_changed_models_and_added_geoms_are_drawn(both):
    model = model_of(SUN + FLOOR + BALL + '<geom size=".1" pos=".4 0 0" group="4"/>')
    data, renderers, options = mujoco.MjData(model), both(model), mujoco.MjvOption()
    mujoco.mj_forward(model, data)
    before = pictures(renderers[1], data, "corner")[0]
    model.geom_rgba[-1], options.geomgroup[4] = (1, 0, 1, 1), 1
    for each in renderers:
        each.update_scene(data, "corner", options)
        arrow, each.scene.ngeom = each.scene.geoms[each.scene.ngeom], each.scene.ngeom + 1
        mujoco.mjv_initGeom(arrow, 0, np.ones(3), np.zeros(3), np.eye(3).ravel(), np.ones(4, "f4"))
        mujoco.mjv_connector(arrow, mujoco.mjtGeom.mjGEOM_ARROW, 0.03, [-0.5, 0, 0], [-0.5, 0, 0.8])
        each.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
    stock, ours = (each.render() for each in renderers)
    assert psnr(ours, stock) > 35 > 25 > psnr(before, stock)


def test_bad_calls_are_named():
    model = model_of(BALL)
    with pytest.raises(ValueError, match="width must be a whole number from 1 to 4096"):
        rollbook.Renderer(model, 10, 5000)
    with pytest.raises(ValueError, match="did you mean 'corner'"):
        rollbook.Renderer(model).update_scene(mujoco.MjData(model), "corners")
    with pytest.raises(ValueError, match="call update_scene"):
        rollbook.Renderer(model).render()
