"""Each step of the renderer by itself, against numbers that can be worked out by hand."""

import numba
import numpy as np
import pytest

from rollbook.kernels.lanes import load, spread, store
from rollbook.rendering.cpu import geometry, maths, shading, textures
from rollbook.rendering.cpu.canvas import Canvas
from rollbook.rendering.cpu.views import Placement
from rollbook.rendering.viewpoint import Viewpoint
from tests.rendering.cpu.scenes import FLOOR, SUN, model_of, scene_of

SIZE = np.array([0.2, 0.2, 0.5])
DOWNWARD = np.eye(3)


def looking_down(world, height, fovy=90):
    scene, listing = scene_of(model_of(world))
    placement, canvas = Placement(scene, listing), Canvas(scene, (40, 40))
    eye = np.array([0, 0, height])
    view = placement.camera_view(Viewpoint.of_angle(eye, DOWNWARD, (40, 40), fovy))
    canvas.surface.draw(view, scene.fixed)
    return canvas, view, placement.lighting(eye, DOWNWARD[2], 1.0)


@pytest.mark.parametrize(
    ("triangles", "volume"),
    [
        (geometry.box(SIZE, 4), 8 * SIZE.prod()),
        (geometry.ellipsoid(SIZE, 100, 60), 4 / 3 * np.pi * SIZE.prod()),
        (geometry.cylinder(SIZE, 100, 16), 2 * np.pi * SIZE.prod()),
        (geometry.capsule(SIZE, 100, 60), 2 * np.pi * SIZE.prod() + 4 / 3 * np.pi * 0.2**3),
    ],
)
def test_a_primitive_encloses_its_volume_and_faces_outward(triangles, volume):
    assert np.linalg.det(triangles.corners).sum() / 6 == pytest.approx(volume, rel=0.005)
    agreement = (triangles.normals * geometry.face_normals(triangles.corners)[:, None]).sum(-1)
    assert agreement.min() > 0.9


def test_a_scene_sorts_its_shapes_and_finds_its_mirror():
    moving, glass = '<body><freejoint/><geom size=".1"/></body>', '<geom size="1" rgba="1 1 1 .5"/>'
    scene, _ = scene_of(model_of(SUN + glass + FLOOR + moving))
    groups = (scene.fixed, scene.sky, scene.moving, scene.transparent)
    assert [scene.frames[group].tolist() for group in groups] == [[1], [-1], [2], [0]]
    assert (scene.mirror, scene.shadow_lights) == (0, [1])


def test_a_square_covers_exactly_its_samples_at_its_depth():
    canvas, *_ = looking_down('<geom type="box" size=".5 .25 .1" pos="0 0 -.1"/>', height=1)
    target = canvas.surface.target
    expected = np.zeros(target.ids.shape, bool)
    expected[15:25, 10 * 4 : 30 * 4] = True
    np.testing.assert_array_equal(target.ids >= 0, expected)
    np.testing.assert_allclose(target.depth[expected], 1, rtol=1e-5)


def test_many_triangles_leave_no_gap():
    canvas, *_ = looking_down('<geom size="1" euler="33 21 5"/>', height=1.5, fovy=50)
    assert (canvas.surface.target.ids[:, : 40 * 4] >= 0).all()


def test_the_near_plane_cuts_a_face_where_it_crosses():
    canvas, *_ = looking_down('<geom type="plane" size="1 1 1" euler="0 45 0"/>', height=0.02)
    covered = canvas.surface.target.ids >= 0
    assert not covered[:, : 20 * 4].any()
    assert covered[:, 20 * 4 : 39 * 4].all()


def test_a_face_toward_the_headlight_gets_its_ambient_and_diffuse_light():
    canvas, view, lighting = looking_down(
        '<geom type="box" size="9 9 .1" pos="2.25 2.25 -.1" rgba="1 .5 0 1"/>', height=0.5
    )
    canvas.shade(view, lighting, ~canvas.no_marks())
    picture = np.empty((3, 40, 40), np.uint8)
    shading.average(canvas.sums, picture)
    assert picture[:, 20, 20].tolist() == pytest.approx([0.7 * 255, 0.35 * 255, 0], abs=1)


@pytest.mark.parametrize("exponent", [0.0, 12.8, 64.0, 128.0])
def test_the_highlight_is_a_power(exponent):
    @numba.njit
    def raise_all(values, exponent):
        for start in range(0, len(values), 8):
            store(values, start, maths.highlight(load(values, start), spread(exponent)))

    cosines = np.linspace(0, 1, 800, dtype=np.float32)
    powers = cosines.copy()
    raise_all(powers, exponent)
    np.testing.assert_allclose(powers, cosines**exponent, atol=1e-3)


def test_a_texture_repeats_blends_and_fades_to_its_mean_with_distance():
    @numba.njit
    def red_at(packed, s, change, out):
        zero, one = spread(0.0), spread(1.0)
        x, y, z = (load(s, 0), spread(change), zero), (spread(0.5), zero, zero), (one, zero, zero)
        place, detail = textures.locate(packed, spread(1), x, y, z)
        store(out, 0, textures.look_up(packed, spread(1), place, detail) & 255)

    black_and_white = np.array([0, 200], np.uint8).repeat(3).reshape(1, 1, 2, 3)
    packed = textures.pack_textures([textures.Image(black_and_white, is_cube=False)])
    s = np.array([0.25, 0.75, 0.5, 0.375, 0, 1.25, -0.25, np.nan], np.float32)
    reds = np.empty(8, np.int32)
    red_at(packed, s, 0.0, reds)
    assert reds.tolist() == [0, 200, 100, 50, 100, 0, 200, 100]
    red_at(packed, s, 5.0, reds)
    assert reds.tolist() == [100] * 8
