import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from busnet.pipeline.evaluation.metrics import LESION_METRICS, score_case


def blobs(seed, shape=(40, 60)):
    """Several ragged parts, with holes, some of which touch the border."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(shape), (0, 0), 2.5)
    return (noise > np.quantile(noise, 0.6 + seed % 4 / 10)).astype(np.uint8)[None]


def square(left, top, size, shape=(1, 30, 40)):
    mask = np.zeros(shape, np.uint8)
    mask[:, top : top + size, left : left + size] = 1
    return mask


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.integers(0, 999), st.integers(0, 999), st.sampled_from([(0.1, 0.1), (0.07, 0.2), (0.3, 0.05)]))
def test_agrees_with_monai(first, second, spacing):
    import torch
    from monai import metrics

    prediction, reference = blobs(first), blobs(second)
    pair = [torch.from_numpy(mask)[None].float() for mask in (prediction, reference)]
    confusion = metrics.get_confusion_matrix(*pair)
    expected = {
        "dice": metrics.compute_dice(*pair),
        "iou": metrics.compute_iou(*pair),
        "hd95_px": metrics.compute_hausdorff_distance(*pair, True, percentile=95),
        "hd95_mm": metrics.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing[::-1]),
        **{
            name: metrics.compute_confusion_matrix_metric(name, confusion)
            for name in ("precision", "recall", "specificity")
        },
    }
    scores = score_case(prediction, reference, spacing)
    assert {key: scores[key] for key in expected} == pytest.approx(
        {key: value.item() for key, value in expected.items()}, rel=1e-4
    )


def test_a_miss_counts():
    scores = score_case(square(0, 0, 0), square(5, 5, 10), (0.1, 0.2))
    assert scores == {
        "has_lesion": True,
        "marked": False,
        "found": False,
        "dice": 0,
        "iou": 0,
        "precision": 0,
        "recall": 0,
        "specificity": 1,
        "hd95_px": 50,
        "hd95_mm": pytest.approx(math.hypot(4, 6)),
    }


@pytest.mark.parametrize("size", [0, 1, 10])
def test_a_normal_scan_is_only_marked_or_not(size):
    scores = score_case(square(5, 5, size), square(0, 0, 0), (0.1, 0.1))
    assert scores == {"has_lesion": False, "marked": size > 0, **dict.fromkeys(LESION_METRICS)}


def test_found_means_dice_above_a_tenth():
    reference = square(0, 0, 10)
    assert score_case(square(9, 0, 10), reference)["dice"] == 0.1
    assert score_case(square(9, 0, 10), reference)["found"] is False
    assert score_case(square(8, 0, 10), reference)["found"] is True


@pytest.mark.parametrize("spacing", [None, (math.nan, math.nan), np.zeros(2)])
def test_no_millimetres_without_calibration(spacing):
    scores = score_case(square(8, 5, 10), square(5, 5, 10), spacing)
    assert (scores["hd95_px"], scores["hd95_mm"]) == (3, None)


def test_distances_can_be_left_out():
    arguments = blobs(1), blobs(2), (0.1, 0.1)
    assert score_case(*arguments, distances=False) == score_case(*arguments) | {"hd95_px": None, "hd95_mm": None}


def test_any_form_of_a_mask_scores_the_same():
    prediction, reference = blobs(1), blobs(2)
    expected = score_case(prediction, reference)
    assert score_case(prediction * 2, reference * 255) == expected
    assert score_case(prediction.astype(bool), np.asfortranarray(reference, np.float32)) == expected


def test_a_lesion_that_fills_the_picture_gives_plain_finite_values():
    full = np.ones((1, 4, 5), np.uint8)
    scores = json.loads(json.dumps(score_case(full, full, np.float32([0.1, 0.2])), allow_nan=False))
    assert (scores["dice"], scores["specificity"], scores["hd95_mm"]) == (1, 1, 0)


def test_a_cine_is_measured_within_its_frames():
    prediction, reference = square(8, 5, 10, (40, 30, 40)), square(5, 5, 10, (40, 30, 40))
    assert score_case(prediction, reference)["dice"] == pytest.approx(0.7)
    prediction[0] = 0
    assert score_case(prediction, reference)["hd95_px"] == 3
    prediction[:10] = 0
    scores = score_case(prediction, reference)
    assert (scores["hd95_px"], scores["recall"]) == (50, pytest.approx(0.7 * 0.75))


@pytest.mark.parametrize("shapes", [((1, 4, 5), (1, 5, 4)), ((4, 5), (4, 5))])
def test_masks_of_the_wrong_shape_are_refused(shapes):
    with pytest.raises(ValueError, match="frames, height, width"):
        score_case(*(np.zeros(shape, np.uint8) for shape in shapes))
