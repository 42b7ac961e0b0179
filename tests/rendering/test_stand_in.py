"""`rollbook.Renderer` against `mujoco.Renderer`, feature by feature."""

import io
import sys

import mujoco
import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import rollbook
from rollbook.rendering import versions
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
<material name="wild" emission="-.4" specular="3" rgba=".9 .5 .2 1"/>
<material name="shiny" reflectance=".6" rgba=".3 .3 .5 1"/>
<material name="tiles" texture="flat" texrepeat="2 2" texuniform="true" reflectance=".2"/>
"""
ENDS = '<site name="a" pos="-.5 0 .3"/><body><freejoint/><geom size=".05"/><site name="b"/></body>'
ROPE = '<tendon><spatial width=".03" {}><site site="a"/><site site="b"/></spatial></tendon>'
AT = 'name="other" pos="0 -1.2 .4" xyaxes="1 0 0 0 .3 1"'
ORTHOGRAPHIC = (
    'orthographic="true"'
    if hasattr(mujoco.MjModel, "cam_orthographic")
    else 'projection="orthographic"'
)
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
    "orthographic": (SUN + FLOOR + BALL + f'<camera {AT} {ORTHOGRAPHIC} fovy="1.2"/>',),
    "empty": ("",),
    "negative alpha": (SUN + FLOOR + BALL + '<site size=".3" pos=".3 0 0" rgba="1 0 0 -1"/>',),
    "colours out of range": (
        SUN
        + FLOOR
        + '<geom size=".2" pos="-.5 0 0" rgba="2 -1 .5 3"/>'
        + '<geom size=".2" rgba="-1 3 .2 .5"/><geom size=".2" pos=".5 0 0" material="wild"/>'
        + '<geom type="plane" size=".4 .4 .1" pos="0 0 .6" rgba="1 1 0 5"/>',
    ),
    "lights out of range": (
        FLOOR + BALL + '<light pos="0 -1 1" dir="0 1 -1" diffuse="3 -1 .5" ambient="-.2 0 2"/>',
    ),
}


@pytest.fixture
def both(monkeypatch):
    """Make the two renderers of a model."""
    contexts = sys.modules[mujoco.Renderer.__module__].gl_context
    monkeypatch.setattr(contexts, "GLContext", lambda w, h: create_context(w, h, 1), raising=False)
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
@pytest.mark.slow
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


SHAPES = """<mujoco>
  <visual><quality shadowsize="0"/><headlight ambient=".5 .5 .5"/></visual>
  <asset>
    <texture name="photo" type="{kind}" file="photo.png"/>
    <material name="photo" texture="photo" texrepeat="2 3" texuniform="{uniform}"/>
    <mesh name="plain" vertex="0 0 0  1 0 0  0 1 0  0 0 1"/>
    <mesh name="mapped" vertex="0 0 0  1 0 0  0 1 0  0 0 1" face="0 2 1  0 1 3  0 3 2  1 2 3"
      texcoord="0 0  2 0  0 1  1 2"/>
  </asset>
  <default><geom material="photo" size=".5 .4 .3" euler="50 20 0"/></default>
  <worldbody>
    <camera pos="0 -4 3" xyaxes="1 0 0 0 3 4" fovy="40"/>
    <geom type="plane" size="{floor} .1" pos="0 0 -1" euler="0 0 0"/>
    <geom type="box" pos="-1.5 1 0"/> <geom type="sphere" pos="0 1 0"/>
    <geom type="capsule" pos="1.5 1 0"/> <geom type="cylinder" pos="-1.5 -.7 0" euler="-90 40 0"/>
    <geom type="ellipsoid" pos="-.4 -.7 0"/> <geom type="mesh" mesh="plain" pos=".3 -.7 0"/>
    <geom type="mesh" mesh="mapped" pos="1.2 -.7 0"/>
  </worldbody>
</mujoco>"""


@pytest.mark.parametrize(
    ("kind", "uniform", "floor"),
    [("2d", "false", "3 2"), ("2d", "true", "0 0"), ("2d", "true", "3 2"), ("cube", "true", "3 2")],
)
def test_a_photo_lies_on_each_shape_as_in_mujoco(both, kind, uniform, floor):
    """The file is marked as sRGB, which later versions of MuJoCo act on."""
    rows, columns = np.indices((128, 128)) * 2
    notes = PngInfo()
    notes.add(b"sRGB", b"\0")
    photo = Image.fromarray(np.uint8(np.dstack([rows, columns, 255 - rows // 2])))
    photo.save(file := io.BytesIO(), "png", pnginfo=notes)
    xml = SHAPES.format(kind=kind, uniform=uniform, floor=floor)
    model = mujoco.MjModel.from_xml_string(xml, {"photo.png": file.getvalue()})
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    stock, ours = (pictures(each, data, 0)[0] for each in both(model))
    # OpenGL blends a cube's faces along their seams, where this photo's edges are far apart.
    assert psnr(ours, stock) > (30 if kind == "cube" else 40)


def test_a_textures_alpha_is_refused_where_opengl_would_show_it():
    model = model_of(BALL.replace("rgba=", 'material="floor" rgba='))
    flat = model.texture("flat")
    flat.nchannel[:], flat.height[:] = 4, 16  # the same bytes, of which each fourth is now alpha
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    with rollbook.Renderer(model, *SIZE) as renderer:
        pictures(renderer, data)
        model.geom_rgba[0, 3] = 0.5
        with pytest.raises(rollbook.UsageError, match="texture's alpha"):
            pictures(renderer, data)


def test_a_version_of_mujoco_that_was_never_compared_is_refused(monkeypatch):
    monkeypatch.setattr(versions, "VERSION", (versions.NEWEST[0], versions.NEWEST[1] + 1, 0))
    with pytest.raises(rollbook.UsageError, match=r"scenes of MuJoCo 3\.3 to"):
        rollbook.Renderer(model_of(BALL))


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
