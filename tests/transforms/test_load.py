import numpy as np
import pytest
import torch
from dicom_files import region, write_dicom
from PIL import Image

from busnet.transforms.load import LoadMaskd, LoadUltrasoundd
from busnet.transforms.reading import read_scan

CINE = np.random.default_rng(0).integers(0, 256, (2, 30, 40), np.uint8)


def test_paths_arrays_and_scans_give_a_view_with_labels_metadata(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", CINE, mm_per_pixel=(0.1, 0.2))
    for value in (CINE, torch.from_numpy(CINE), read_scan(path), str(path), path):
        data = LoadUltrasoundd()({"image": value})
        image = data["image"]
        assert image.dtype == torch.uint8
        assert np.array_equal(image.numpy(), CINE.T[None])
        assert np.shares_memory(image.numpy(), data["scan"].pixels)
        assert tuple(image.meta["spatial_shape"]) == (40, 30, 2)
        assert np.array_equal(image.meta["original_affine"], np.diag([-1, -1, 1, 1]))
    assert image.meta["mm_per_pixel"] == pytest.approx((0.1, 0.2))
    assert image.meta["filename_or_obj"] == str(path)


def test_a_users_spacing_fills_in_only_where_the_file_has_none(tmp_path):
    def spacing(image, argument=None, **data):
        return LoadUltrasoundd(mm_per_pixel=argument)({"image": image, **data})["image"].meta["mm_per_pixel"]

    assert np.isnan(spacing(CINE)).all()
    assert spacing(CINE, 0.3) == spacing(CINE, 0.3, mm_per_pixel=None) == (0.3, 0.3)
    assert spacing(CINE, 0.3, mm_per_pixel=[0.1, 0.2]) == (0.1, 0.2)
    assert spacing(write_dicom(tmp_path / "a", CINE, mm_per_pixel=(0.5, 0.5)), 0.3) == pytest.approx((0.5, 0.5))
    assert spacing(write_dicom(tmp_path / "b", CINE, PixelAspectRatio=[4, 3]), 0.3) == pytest.approx((0.3, 0.4))

    dual = write_dicom(tmp_path / "c", CINE, regions=[region(0, 0, 20, 30, (0.5, 0.5)), region(20, 0, 40, 30, units=0)])
    scan = LoadUltrasoundd(mm_per_pixel=0.3)({"image": dual})["scan"]
    assert [view.mm_per_pixel for view in scan.regions] == [(0.5, 0.5), (0.3, 0.3)]
    assert scan.mm_per_pixel is None


@pytest.mark.parametrize("spacing", [0, -0.1, float("nan"), float("inf"), "wide", (0.1, 0), (0.1, 0.1, 0.1)])
def test_a_senseless_spacing_is_refused(spacing):
    with pytest.raises(ValueError, match="mm_per_pixel"):
        LoadUltrasoundd(mm_per_pixel=spacing)
    with pytest.raises(ValueError, match="mm_per_pixel"):
        LoadUltrasoundd()({"image": CINE, "mm_per_pixel": spacing})


def test_masks_come_on_the_scans_grid(tmp_path):
    mask = CINE[0] > 200
    Image.fromarray(mask).save(path := tmp_path / "a.png")
    data = LoadUltrasoundd()({"image": CINE[0]})
    for value, expected in ((path, mask), ([str(path)], mask), (None, 0 * mask), ([], 0 * mask)):
        label = LoadMaskd()({**data, "label": value})["label"]
        assert label.dtype == torch.uint8
        assert np.array_equal(label.numpy(), expected.T[None, :, :, None])
