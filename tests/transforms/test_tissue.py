import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from dicom_files import region, write_dicom
from hypothesis import given
from hypothesis import strategies as st
from screens import paste_into_screen

from busnet.pipeline.phantoms import make_phantom
from busnet.transforms.load import LoadUltrasoundd
from busnet.transforms.reading import read_mask, read_scan, scan_from_array
from busnet.transforms.tissue import FindTissued, find_tissue

WIDTH, HEIGHT = 400, 340
TISSUE, OTHER = (make_phantom(seed, width=WIDTH, height=HEIGHT)[0] for seed in (0, 1))
SEEDS = st.integers(0, 10_000)


def corners(regions):
    return np.array([(found.left, found.top, found.right, found.bottom) for found in regions])


def boxes(picture):
    return corners(find_tissue(scan_from_array(picture)))


def covered(picture):
    mask = np.zeros(picture.shape, bool)
    for found in find_tissue(scan_from_array(picture)):
        mask[found.slices] = True if found.inside is None else found.inside
    return mask


def pasted(picture, seed):
    screen, (left, top) = paste_into_screen(picture, np.random.default_rng(seed))
    return screen, np.array([left, top, left + picture.shape[1], top + picture.shape[0]])


def darkened(kind):
    """Tissue with a part that is as black as a margin."""
    gain = np.ones(TISSUE.shape, np.float32)
    if kind == "cyst":
        cv2.ellipse(gain, (200, 150), (190, 90), 0, 0, 360, 0, -1)
    else:
        gain[
            {"shadow": np.s_[:, 150:260], "side": np.s_[40:, :120], "deep": np.s_[190:], "band": np.s_[120:220]}[kind]
        ] = 0
    return (TISSUE * cv2.GaussianBlur(gain, (0, 0), 8)).astype(np.uint8)


@given(SEEDS)
def test_a_pasted_scan_is_found_to_the_pixel(seed):
    screen, box = pasted(TISSUE, seed)
    assert boxes(screen).tolist() == [box.tolist()]


@pytest.mark.parametrize("seed", range(6))
def test_compressed_and_noisy_screens(seed):
    screen, box = pasted(TISSUE, seed)
    compressed = cv2.imdecode(cv2.imencode(".jpg", screen, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_GRAYSCALE)
    noisy = screen + np.random.default_rng(seed).normal(0, 1.5, screen.shape)
    for picture in (compressed, noisy):
        ((left, top, right, bottom),) = boxes(picture) - box
        assert max(abs(left), abs(top), abs(right)) <= 4
        assert -4 <= bottom <= 0.16 * HEIGHT  # ripples can hide where dark tissue ends


@pytest.mark.parametrize("kind", ["cyst", "shadow", "side", "deep", "band"])
def test_dark_tissue_is_tissue(kind):
    picture = darkened(kind)
    assert covered(picture).all()
    if kind != "deep":  # whose end cannot be seen on a black screen
        screen, box = pasted(picture, 2)
        assert boxes(screen).tolist() == [box.tolist()]


@pytest.mark.parametrize("gap", [0, 2, 9, 60])
def test_a_dual_view_gives_two_regions(gap):
    screen, (left, top, right, bottom) = pasted(np.hstack([TISSUE, np.zeros((HEIGHT, gap), np.uint8), OTHER]), 3)
    expected = [(left, top, left + WIDTH, bottom), (right - WIDTH, top, right, bottom)]
    assert boxes(screen) == pytest.approx(np.array(expected), abs=2)


@pytest.mark.parametrize(
    "line",
    [np.s_[:, 120], np.s_[:200, 200], np.s_[::7, 199:201], np.s_[280, :], np.s_[60:330, 350], np.s_[300:302, 20:380]],
)
def test_a_drawn_line_does_not_cut_a_view(line):
    picture = TISSUE.copy()
    picture[line] = 255
    assert boxes(picture).tolist() == [[0, 0, WIDTH, HEIGHT]]


def test_a_trapezoid_loses_its_corners_and_no_tissue():
    shape = cv2.fillConvexPoly(np.zeros_like(TISSUE), np.array([(110, 0), (289, 0), (399, 339), (0, 339)]), 1)
    picture, shape = np.pad(TISSUE * shape, 80), np.pad(shape, 80)
    cv2.putText(picture, "Gn 54", (84, 100), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    found = covered(picture)
    assert found[shape > 0].mean() > 0.999
    assert not found[80:110, 80:140].any()


def test_declared_regions_are_tightened_and_keep_their_millimetres(tmp_path):
    half, (left, top, right, bottom) = pasted(TISSUE, 4)
    height, width = half.shape
    regions = [region(0, 0, width, height, (0.1, 0.1)), region(width, 0, 2 * width, height, (0.2, 0.2))]
    path = write_dicom(tmp_path / "a", np.hstack([half, half]), regions=regions)
    tissue = FindTissued()(LoadUltrasoundd()({"image": path}))["tissue"]
    assert corners(tissue).tolist() == [[left, top, right, bottom], [left + width, top, right + width, bottom]]
    assert [found.mm_per_pixel for found in tissue] == [(0.1, 0.1), (0.2, 0.2)]


def test_a_cine_that_starts_off_the_skin_has_one_answer_with_the_scans_millimetres():
    screen, box = pasted(TISSUE, 5)
    cine = np.stack([pasted(0 * TISSUE, 5)[0]] * 5 + [screen] * 15)
    tissue = find_tissue(scan_from_array(cine, 0.1))
    assert corners(tissue).tolist() == [box.tolist()]
    assert tissue[0].mm_per_pixel == (0.1, 0.1)


@given(SEEDS, st.integers(1, 300), st.integers(5, 300), st.sampled_from([1, 4, 40, 256]))
def test_any_picture_gives_regions_within_it(seed, height, width, levels):
    random = np.random.default_rng(seed)
    picture = random.integers(0, levels, (height, width), np.uint8)
    picture[: random.integers(height)] = picture[:, : random.integers(width)] = 0
    found = boxes(picture)
    assert len(found) and (found >= 0).all() and (found[:, 2:] <= (width, height)).all()
    assert (found[:, :2] < found[:, 2:]).all()


def test_real_scans_lose_no_lesion_pixel_alone_or_on_a_screen(shared_data):
    with (shared_data / "pooled" / "cases.csv").open() as table:
        cases = [case for case in csv.DictReader(table) if case["split"] == "val"]
    assert cases
    for seed, case in enumerate(cases):
        picture = read_scan(shared_data / "pooled" / case["image"]).pixels[0]
        lesion = read_mask(shared_data / "pooled" / case["label"])[0] > 0
        screen, (left, top, right, bottom) = pasted(picture, seed)
        on_screen = covered(screen)
        assert covered(picture)[lesion].all() and on_screen[top:bottom, left:right][lesion].all(), case["image"]
        assert not on_screen[:top].any(), case["image"]


@pytest.mark.parametrize(
    ("name", "banner_end", "views"),
    [("US1_UNCR", 104, 2), ("gdcm-US-ALOKA-16", 24, 2), ("OBXXXX1A", 58, 1), ("US-YBR_FULL_422-EVRLE", 70, 1)],
)
def test_real_screens_lose_their_banner_without_help_from_the_regions(shared_data, name, banner_end, views):
    tissue = find_tissue(replace(read_scan(shared_data / "dicom" / f"{name}.dcm"), regions=()))
    assert min(found.top for found in tissue) >= banner_end
    assert len(tissue) == views


def test_views_whose_colour_boxes_meet_are_split_and_one_view_with_such_boxes_is_not():
    for pair, count in ((np.hstack([TISSUE, OTHER]), 2), (cv2.resize(TISSUE, (2 * WIDTH, HEIGHT)), 1)):
        cv2.rectangle(pair, (100, 70), (WIDTH - 2, 270), 255)
        cv2.rectangle(pair, (WIDTH, 70), (700, 270), 255)
        assert len(boxes(pair)) == count


@given(SEEDS)
def test_a_blank_screen_has_no_tissue(seed):
    assert not covered(pasted(0 * TISSUE, seed)[0]).any()


def test_tissue_too_smooth_to_show_speckle_is_kept():
    assert covered(cv2.GaussianBlur(TISSUE, (0, 0), 25)).all()
