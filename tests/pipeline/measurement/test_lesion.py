import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import pdist

from busnet.pipeline.measurement import measure_lesions, outlines_of
from busnet.transforms.scan import Outline

SPACINGS = st.sampled_from([(0.1, 0.1), (0.06, 0.15), (0.2, 0.08)])


def measure(mask, spacing=None, pixel_aspect=1.0):
    (lesion,) = measure_lesions(outlines_of(np.asarray(mask)[None], spacing), pixel_aspect)
    return lesion


def ellipse(long_mm, short_mm, degrees, spacing):
    """Marks the pixels whose centres are inside."""
    x, y = np.meshgrid(*(np.arange(-15, 15, step) for step in spacing))
    turned = (x + 1j * y) * np.exp(-1j * math.radians(degrees))
    return np.hypot(2 * turned.real / long_mm, 2 * turned.imag / short_mm) <= 1


def ragged(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((40, 50)), (0, 0), 1 + seed % 3)
    labels, _ = ndimage.label(noise > np.median(noise), np.ones((3, 3)))
    return labels == np.bincount(labels.ravel())[1:].argmax() + 1


def edge_midpoints(mask):
    """(x, y) of the middle of every side between a marked pixel and an unmarked one."""
    padded = np.pad(ndimage.binary_fill_holes(mask), 1)
    sides = [np.argwhere(np.diff(padded, axis=axis)) + shift for axis, shift in ((0, (0, -0.5)), (1, (-0.5, 0)))]
    return np.concatenate(sides)[:, ::-1]


@given(st.floats(12, 25), st.floats(0.3, 0.7), st.floats(0, 180), SPACINGS)
def test_a_rotated_ellipse_is_measured_to_within_a_pixel(long_mm, slimness, degrees, spacing):
    short_mm, turn, pixel = long_mm * slimness, math.radians(degrees), math.hypot(*spacing)
    lesion = measure(ellipse(long_mm, short_mm, degrees, spacing), spacing)
    assert lesion.unit == "mm"
    assert lesion.longest_diameter.length == pytest.approx(long_mm, abs=pixel)
    assert lesion.perpendicular_diameter.length == pytest.approx(short_mm, abs=pixel)
    assert lesion.width == pytest.approx(math.hypot(long_mm * math.cos(turn), short_mm * math.sin(turn)), abs=pixel)
    assert lesion.depth == pytest.approx(math.hypot(long_mm * math.sin(turn), short_mm * math.cos(turn)), abs=pixel)
    assert lesion.area == pytest.approx(math.pi * long_mm * short_mm / 4, rel=0.01)


@given(st.integers(0, 9999), SPACINGS)
def test_the_longest_diameter_equals_a_search_of_all_pairs(seed, spacing):
    mask = ragged(seed)
    assert measure(mask, spacing).longest_diameter.length == pytest.approx(pdist(edge_midpoints(mask) * spacing).max())


@given(st.integers(0, 9999), SPACINGS)
def test_the_perpendicular_equals_a_search_through_every_corner(seed, spacing):
    lesion = measure(ragged(seed), spacing)
    direction = complex(*np.diff(lesion.longest_diameter.ends * spacing, axis=0)[0])
    # The outline's points, as distance along the longest diameter (real) and across it (imaginary).
    points = (lesion.contour * spacing) @ [1, 1j] * abs(direction) / direction
    sides, longest = np.roll(points, -1) - points, 0
    for corner in points:
        share = (corner.real - points.real) / np.where(sides.real, sides.real, 1e-12)
        longest = max(longest, np.ptp((points + share * sides)[abs(share - 0.5) < 0.5 + 1e-9].imag))
    assert lesion.perpendicular_diameter.length == pytest.approx(longest)


@given(st.integers(0, 9999), SPACINGS)
def test_calipers_lie_on_the_edge_at_a_right_angle_and_span_their_length(seed, spacing):
    lesion = measure(ragged(seed), spacing)
    calipers = lesion.longest_diameter, lesion.perpendicular_diameter
    long, across = (np.diff(caliper.ends * spacing, axis=0)[0] for caliper in calipers)
    assert long @ across == pytest.approx(0, abs=1e-6)
    assert [math.hypot(*long), math.hypot(*across)] == pytest.approx([caliper.length for caliper in calipers])
    for end in np.concatenate([caliper.ends for caliper in calipers]).tolist():
        assert cv2.pointPolygonTest(lesion.contour.astype(np.float32), end, True) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("mask", "spacing", "width", "depth", "longest", "perpendicular", "area"),
    [
        (np.ones((1, 1)), None, 1, 1, 1, 1, 1),
        (np.ones((1, 1)), (0.1, 0.3), 0.1, 0.3, 0.3, 0.1, 0.03),
        (np.ones((1, 20)), None, 20, 1, 20, 1, 20),
        (np.ones((20, 1)), (0.3, 0.1), 0.3, 2, 2, 0.3, 0.6),
        (np.eye(20), None, 20, 20, math.hypot(20, 19), math.sqrt(0.5), 20),
    ],
)
def test_pixels_and_lines(mask, spacing, width, depth, longest, perpendicular, area):
    lesion = measure(mask, spacing)
    measured = lesion.width, lesion.depth, lesion.longest_diameter.length, lesion.perpendicular_diameter.length
    assert (*measured, lesion.area) == pytest.approx((width, depth, longest, perpendicular, area), rel=0.01)


def test_a_hole_counts_for_the_area_only():
    solid = ellipse(20, 10, 30, (0.1, 0.1))
    hole = ellipse(4, 4, 0, (0.1, 0.1))
    whole, ring = measure(solid), measure(solid & ~hole)
    assert ring.area == whole.area - hole.sum()
    assert ring.perpendicular_diameter.length == whole.perpendicular_diameter.length


@pytest.mark.parametrize(
    ("shape", "spacing", "pixel_aspect", "orientation"),
    [
        ((10, 11), None, 1, "parallel"),
        ((10, 10), None, 1, "not parallel"),
        ((10, 12), None, 4 / 3, "not parallel"),
        ((15, 10), (0.2, 0.1), 1, "parallel"),
        ((1, 3), (0.1, 0.3), 1, "not parallel"),
    ],
)
def test_orientation_follows_the_true_shape(shape, spacing, pixel_aspect, orientation):
    assert measure(np.ones(shape), spacing, pixel_aspect).orientation == orientation


@pytest.mark.parametrize(("spacing", "unit", "other", "width"), [(None, "px", "mm", 8), ((0.5, 0.5), "mm", "px", 4)])
def test_a_record_is_json_and_fills_in_only_its_own_unit(spacing, unit, other, width):
    mask = np.zeros((20, 30))
    mask[3:7, 10:18] = 255
    record = json.loads(json.dumps(measure(mask, spacing).as_record(), allow_nan=False))
    assert (record["unit"], record[f"width_{unit}"], record[f"area_{unit}2"]) == (unit, width, width**2 / 2)
    assert [record[f"{size}_{other}"] for size in ("width", "depth", "longest_diameter")] == [None] * 3
    assert record["box_px"] == {"left": 10, "top": 3, "right": 18, "bottom": 7}
    assert record["depth_to_width"] == 0.5


def test_lesions_keep_their_own_calibration_and_come_most_confident_first():
    block = np.ones((4, 10), bool)
    lesions = measure_lesions([Outline(0, 0, 0, block, 0.6, (0.1, 0.1)), Outline(0, 50, 0, block, 0.9, (0.3, 0.3))])
    assert [(lesion.confidence, lesion.width) for lesion in lesions] == [(0.9, 3), (0.6, 1)]


@given(st.integers(0, 9999))
def test_outlines_are_the_connected_parts_tightly_cropped(seed):
    mask = np.random.default_rng(seed).random((3, 12, 17)) < np.reshape([0.3, 0, 0.02], (3, 1, 1))
    outlines, redrawn = outlines_of(mask), np.zeros(mask.shape, int)
    for outline in outlines:
        redrawn[outline.frame][outline.slices] += outline.mask
        assert all(side.any() for side in (*outline.mask[[0, -1]], *outline.mask.T[[0, -1]]))
    assert np.array_equal(redrawn, mask)
    assert len(outlines) == sum(ndimage.label(frame, np.ones((3, 3)))[1] for frame in mask)
