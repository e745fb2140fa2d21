import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from busnet.transforms import DecideLesionsd, RestoreToSourced, ScaleTissued, StandardiseTissued
from busnet.transforms.planes import as_planes, as_volume
from busnet.transforms.restore import restore_probabilities
from busnet.transforms.scan import Region, Scan, ScanError

WINDOW = (224, 192)


def scaled(frames, regions=None, **scan):
    regions = regions or (Region(0, 0, frames.shape[2], frames.shape[1]),)
    item = {"image": as_volume(frames), "scan": Scan(frames, **scan), "tissue": regions}
    return ScaleTissued("image", window=WINDOW)(item)


def round_trip(frames, regions=None, **decision):
    """A stand-in network that takes bright for lesion: 255 is a logit of 8."""
    item = scaled(frames, regions)
    item["pred"] = (item["image"].astype(np.float32) - 127.5) / 16
    return RestoreToSourced()(DecideLesionsd(**decision)(item))


def oval(shape, centre, radii, value=255):
    return cv2.ellipse(np.zeros(shape, np.uint8), centre, radii, 0, 0, 360, value, cv2.FILLED)


@pytest.mark.parametrize(
    ("width", "height", "planes_width", "used"),
    [(560, 470, 224, 224), (856, 606, 224, 224), (128, 128, 224, 224), (2000, 500, 768, 768), (100, 600, 224, 51)],
)
def test_ordinary_frames_fill_one_window_and_panoramas_keep_their_shape(width, height, planes_width, used):
    item = scaled(np.zeros((1, height, width), np.uint8))
    assert item["image"].shape == (1, planes_width, 192, 1)
    assert item["placements"][0].width == used


def test_shape_is_judged_in_millimetres():
    assert scaled(np.zeros((1, 500, 1000), np.uint8), pixel_aspect=0.5)["placements"][0].width == 768


def test_a_thin_strip_is_refused():
    with pytest.raises(ScanError, match="wider than deep"):
        scaled(np.zeros((1, 20, 4000), np.uint8))


@given(st.integers(90, 1500), st.integers(90, 900), st.floats(0.3, 0.7), st.floats(0.3, 0.7))
def test_a_shape_comes_back_where_it_was(width, height, x, y):
    source = oval((height, width), (int(x * width), int(y * height)), (width // 5, height // 6))
    mask = as_planes(round_trip(source[None])["pred"])[0]
    assert mask.shape == source.shape
    assert 2 * (mask & (source > 0)).sum() / (mask.sum() + (source > 0).sum()) > 0.985
    np.testing.assert_allclose(np.argwhere(mask).mean(0), np.argwhere(source).mean(0), atol=0.35)


def test_each_half_of_a_dual_cine_keeps_its_place_and_spacing_and_nothing_else_is_marked():
    halves = Region(20, 60, 300, 330, (0.1, 0.1)), Region(310, 60, 620, 330, (0.2, 0.2))
    frames = np.stack([oval((360, 640), (150, 200), (40, 20)), oval((360, 640), (500, 150), (30, 30))])
    frames[:, :40] = 255
    item = round_trip(frames, halves)
    assert [(each.frame, each.mm_per_pixel) for each in item["outlines"]] == [(0, (0.1, 0.1)), (1, (0.2, 0.2))]
    mask = as_planes(item["pred"])
    assert not mask[:, :60].any()
    assert (mask[:, 60:] != (frames[:, 60:] > 0)).sum() < 100
    assert ((restore_probabilities(item["logits"], item["placements"], frames.shape) > 0.5) != mask).sum() < 10


def test_nothing_is_marked_outside_a_sector():
    inside = oval((300, 400), (200, 150), (150, 100)) > 0
    mask = as_planes(
        round_trip(np.full((1, 300, 400), 255, np.uint8), (Region(0, 0, 400, 300, inside=inside),))["pred"]
    )
    assert mask[0, inside].mean() > 0.98
    assert not mask[0, ~inside].any()


def test_only_confident_patches_are_marked_and_holes_are_filled():
    shape = (400, 480)
    ring = oval(shape, (120, 200), (70, 50)) - oval(shape, (120, 200), (15, 15))
    item = round_trip((ring + oval(shape, (350, 200), (40, 40), 144))[None], min_confidence=0.8)
    assert sorted(round(each.confidence, 2) for each in item["candidates"]) == [0.74, 1.0]
    assert item["uncertainty"] == pytest.approx(0.737 / 0.8, abs=0.01)
    mask = as_planes(item["pred"])[0]
    assert (mask[200, 120], mask[200, 350], len(item["outlines"])) == (1, 0, 1)


def test_a_faint_lesion_is_outlined_whole():
    source = oval((400, 480), (240, 200), (90, 60), 110)  # A logit of -1.1, so a probability of 0.25.
    assert not round_trip(source[None])["outlines"]
    (outline,) = round_trip(source[None], min_confidence=0.2)["outlines"]
    assert outline.mask.sum() == pytest.approx((source > 0).sum(), rel=0.06)


def test_nan_from_the_network_is_not_taken_for_a_normal_scan():
    item = scaled(np.zeros((1, 100, 100), np.uint8))
    with pytest.raises(ScanError, match="not a number"):
        DecideLesionsd()({**item, "pred": np.full(item["image"].shape, np.nan, np.float32)})


def test_gain_does_not_matter_and_a_blank_frame_stays_blank():
    plane = np.random.default_rng(0).integers(0, 100, (30, 40), np.uint8)
    planes = as_planes(
        StandardiseTissued("image")({"image": as_volume(np.stack([plane, 2 * plane + 9, 0 * plane]))})["image"]
    )
    np.testing.assert_allclose(planes[0], planes[1], atol=1e-5)
    assert planes[0].std() == pytest.approx(1)
    assert not planes[2].any()


def test_with_typical_levels_a_grey_has_one_value_whatever_surrounds_it():
    frames = np.array([[[0, 140, 255]], [[0, 140, 170]]], np.uint8)
    planes = as_planes(StandardiseTissued("image", typical=(85, 55))({"image": as_volume(frames)})["image"])
    np.testing.assert_allclose(planes[:, 0, :2], [[-85 / 55, 1]] * 2, rtol=1e-6)


def test_with_typical_levels_a_dim_export_is_brightened_and_a_blank_frame_is_not():
    frames = np.array([[[0, 80, 160]], [[0, 20, 40]], [[0, 10, 20]], [[0, 0, 0]]], np.uint8)
    planes = as_planes(StandardiseTissued("image", typical=(0, 10))({"image": as_volume(frames)})["image"])
    assert planes[:, 0].tolist() == [[0, 8, 16]] * 3 + [[0, 0, 0]]
