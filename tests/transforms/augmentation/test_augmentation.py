import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from busnet import transforms
from busnet.pipeline.phantoms import make_phantom
from busnet.transforms.augmentation.ten_forms import in_ten_forms
from busnet.transforms.planes import as_planes, as_volume

SIZE = (224, 192)
PICTURE, MASK = make_phantom(0, width=224, height=192)
ITEM = {"image": as_volume(PICTURE[None]), "label": as_volume(255 * MASK[None])}
seeds = st.integers(0, 9999)


@pytest.mark.parametrize("name", ["Gain", "DepthGain", "Shadow", "Speckle", "Blur", "Annotations"])
@given(seed=seeds)
def test_a_picture_changes_repeatably_within_range_and_the_cached_one_does_not(name, seed):
    cached = as_volume(PICTURE.astype(np.float32))
    make = getattr(transforms, f"Rand{name}d")
    first, second = (make(prob=1).set_random_state(seed)({"image": cached})["image"] for _ in range(2))
    assert np.array_equal(first, second)
    assert first.shape == cached.shape
    assert 0 <= first.min() <= first.max() <= 255
    assert not np.array_equal(first, cached)
    assert np.array_equal(as_planes(cached), PICTURE)


def test_depth_gain_varies_with_depth_alone():
    plane = as_planes(
        transforms.RandDepthGaind(prob=1).set_random_state(0)({"image": np.full((1, *SIZE), 100)})["image"]
    )
    assert np.ptp(plane, axis=1).max() == 0
    assert np.ptp(plane, axis=0).min() > 5


@given(seeds)
def test_a_warp_moves_mask_and_picture_together_and_no_strength_moves_nothing(seed):
    view = {key: as_volume(255 * MASK) for key in ("image", "label")}
    warped = transforms.RandWarpd(strength=0.05).set_random_state(seed)(view)
    assert np.array_equal(warped["image"], warped["label"])
    assert 0.3 < (warped["label"] > 127).sum() / MASK.sum() < 3
    assert np.array_equal(transforms.RandWarpd(strength=0)(view)["image"], view["image"])


def test_a_warp_moves_tissue_by_about_its_strength():
    depth = {"image": as_volume(np.indices(SIZE[::-1], np.float32)[0])}
    warp = transforms.RandWarpd("image", strength=0.05).set_random_state(0)
    moves = np.array([warp(depth)["image"] - depth["image"] for _ in range(100)])
    assert moves.std() == pytest.approx(0.05 / np.sqrt(3) * SIZE[1], rel=0.25)


@given(seeds)
def test_a_view_moves_mask_and_picture_together_and_keeps_the_skin_on_top(seed):
    view = transforms.RandViewd(size=SIZE, beside_prob=0)
    twins = view.set_random_state(seed)({**ITEM, "image": ITEM["label"]})
    assert np.array_equal(twins["image"], twins["label"])
    assert (twins["label"] > 127).sum() > 0.5 * MASK.sum()
    depth = np.tile(np.arange(192, dtype=np.uint8)[:, None], (1, 1, 224))
    shown = as_planes(view.set_random_state(seed)({**ITEM, "image": as_volume(depth)})["image"])
    assert shown[:20].mean() + 40 < shown[-20:].mean()


@given(seeds)
def test_a_view_beside_a_lesion_shows_none_of_it(seed):
    mask = cv2.circle(np.zeros((192, 224), np.uint8), (50, 80), 25, 255, cv2.FILLED)
    view = transforms.RandViewd(size=SIZE, beside_prob=1).set_random_state(seed)
    assert not view({**ITEM, "label": as_volume(mask[None])})["label"].any()


@given(seeds)
def test_frames_that_nobody_outlined_are_not_taught_as_normal(seed):
    labels = as_volume(np.stack([0 * MASK, 255 * MASK, 0 * MASK]))
    assert (
        transforms.RandViewd(size=SIZE, beside_prob=0)
        .set_random_state(seed)({"image": labels, "label": labels})["label"]
        .any()
    )


@given(seeds)
def test_grafts_carry_whole_lesions_with_their_labels(seed):
    labels = torch.zeros(4, 1, 64, 48)
    labels[0, :, 5:15, 10:20] = labels[1, :, 45:55, 20:30] = labels[2, :, 10:20, 25:35] = 1
    torch.manual_seed(seed)
    batch = transforms.GraftLesions(prob=1, sham_prob=0)({"image": labels.clone(), "label": labels})
    assert torch.equal(batch["image"], batch["label"])
    assert batch["label"].sum((1, 2, 3)).tolist() == [200, 200, 200, 100]
    assert labels.sum() == 300
    assert torch.equal(
        transforms.GraftLesions(prob=1, sham_prob=1)({"image": labels, "label": labels})["label"], labels
    )


def test_the_ten_forms_differ_and_begin_with_the_scan_itself():
    forms = [transforms.FixedFormd(size=SIZE)(item) for item in in_ten_forms([ITEM])]
    assert len({form["image"].tobytes() for form in forms}) == 10
    np.testing.assert_allclose(as_planes(forms[0]["image"]), PICTURE, atol=1e-3)
    assert np.array_equal(as_planes(forms[1]["label"]), 255 * MASK[:, ::-1])
