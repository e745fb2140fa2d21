import base64
import re

import cv2
import numpy as np
import pytest
from batches import LESION, picture, segmentation_of
from hypothesis import given
from hypothesis import strategies as st

from busnet.pipeline.phantoms import make_phantom
from busnet.pipeline.report import draw_views
from busnet.pipeline.report.views import MOST_FRAMES
from busnet.transforms.scan import Region, Scan


def decoded(view):
    return cv2.imdecode(np.frombuffer(base64.b64decode(view["jpeg_base64"]), np.uint8), cv2.IMREAD_UNCHANGED)


def points_of(path):
    return np.array(re.findall(r"-?[\d.]+", path), float).reshape(-1, 2)


def test_nothing_of_the_screen_round_the_tissue_is_in_the_picture():
    sector = np.tri(40, 40, dtype=bool)
    tissue = (Region(10, 30, 50, 70, inside=sector), Region(70, 20, 110, 60))
    pictures = []
    for seed in (0, 1):
        screen = np.random.default_rng(seed).integers(256, size=(1, 80, 120), dtype=np.uint8)
        screen[0, 30:70, 10:50][sector] = screen[0, 20:60, 70:110] = 100
        (view,) = draw_views(segmentation_of(Scan(screen), np.zeros_like(screen), tissue=tissue))
        pictures.append(decoded(view))
    assert np.array_equal(*pictures)
    assert pictures[0].shape == (50, 100)
    assert pictures[0][[40, 20, 20], [8, 80, 50]] == pytest.approx([100, 100, 0], abs=8)


@given(aspect=st.floats(0.3, 3), left=st.integers(0, 20), top=st.integers(0, 15), calibrated=st.booleans())
def test_shapes_are_true_and_lie_on_their_lesion(aspect, left, top, calibrated):
    spacing = {"mm_per_pixel": (0.5, 0.5 * aspect)} if calibrated else {"pixel_aspect": aspect}
    scan = Scan(picture((30, 20, 60, 40))[None], **spacing)
    found = segmentation_of(scan, tissue=(Region(left, top, 90, 60),))
    (view,) = draw_views(found)
    size = np.array([90 - left, 60 - top])
    assert view["height"] / view["width"] == pytest.approx(aspect * size[1] / size[0], rel=0.01)
    scale = np.array([view["width"], view["height"]]) / size
    outline = points_of(view["outlines"]) / scale + (left, top)
    assert [*outline.min(axis=0), *outline.max(axis=0)] == pytest.approx([30, 20, 60, 40], abs=0.6)
    assert (view["scale_bar"] is not None) == calibrated
    if calibrated:
        mm, length = view["scale_bar"]
        caliper = np.linalg.norm(np.diff(points_of(view["calipers"][0]["longest"]), axis=0))
        assert caliper * mm / length == pytest.approx(found.lesions[0].longest_diameter.length, rel=0.01)


def test_a_cine_shows_where_each_lesion_and_the_reference_are_largest():
    frames = np.stack([picture((5, 5, 10, 10)), picture((5, 5, 30, 30)), picture(), picture((60, 40, 70, 50))])
    found = segmentation_of(Scan(frames))
    views = draw_views(found)
    assert [(view["frame"], view["calipers"][0]["number"]) for view in views] == [(1, 1), (3, 2)]
    assert decoded(views[0])[20, 20] == pytest.approx(LESION, abs=8)
    reference = np.zeros_like(frames)
    reference[2, 10:20, 10:20] = 1
    shown = [(view["frame"], bool(view["outlines"]), bool(view["reference"])) for view in draw_views(found, reference)]
    assert shown == [(1, True, False), (2, False, True), (3, True, False)]
    assert [view["frame"] for view in draw_views(segmentation_of(Scan(frames[[2, 2, 2]])))] == [1]


def test_pictures_are_bounded_in_number_and_size():
    frames = np.stack([picture((8 * n, 0, 8 * n + 4, 4)) for n in range(10)])
    assert len(draw_views(segmentation_of(Scan(frames)))) == MOST_FRAMES
    (view,) = draw_views(segmentation_of(Scan(picture(width=4000, height=1000)[None])))
    assert decoded(view).shape == (300, 1200)


@pytest.mark.parametrize(("paper", "ink"), [(0, 255), (0, 70), (60, 200), (240, 0)])
@pytest.mark.parametrize("with_sector", [False, True])
def test_a_name_beside_the_speckle_cannot_be_read_even_inside_the_tissues_box(paper, ink, with_sector):
    screen, name = np.full((2, 480, 640), paper, np.uint8)
    cv2.putText(name, "DOE, JANE", (8, 30), cv2.FONT_HERSHEY_DUPLEX, 0.7, ink, 1, cv2.LINE_AA)
    sector = cv2.ellipse(np.zeros_like(screen), (320, 0), (440, 440), 0, 50, 130, with_sector * 1, -1) > 0
    screen = np.where(sector, make_phantom(0, width=640, height=480)[0], name)[None]
    (view,) = draw_views(segmentation_of(Scan(screen), np.zeros_like(screen)))
    shown = decoded(view).astype(int)
    words = np.s_[18:28, 12:110]
    # Light letters vanish, and dark ones run together into bars.
    assert np.abs(np.diff(shown[words])).mean() < 0.25 * np.abs(np.diff(name[words].astype(int))).mean()
    assert np.abs(shown - screen[0])[100:].mean() < 4
