import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from busnet.transforms.reading import read_mask, read_shape
from busnet.transforms.scan import ScanError

LEFT = cv2.circle(np.zeros((60, 80), np.uint8), (20, 25), 12, 1, -1)
RIGHT = cv2.circle(np.zeros((60, 80), np.uint8), (58, 35), 14, 1, -1)
BOTH = LEFT | RIGHT


def painted(background, left, right):
    return np.array([background, left, right], np.uint8)[LEFT + 2 * RIGHT]


def with_palette():
    image = Image.fromarray(painted(2, 0, 1))
    image.putpalette([128, 0, 0, 0, 128, 0, 0, 0, 0])
    return image


FORMS = {
    "0/1": BOTH,
    "0/255": BOTH * 255,
    "1-bit": BOTH > 0,
    "16-bit": BOTH * np.uint16(65535),
    "labels": painted(0, 1, 5),
    "two shades": painted(0, 100, 255),
    "green and red": painted((0, 0, 0), (0, 255, 0), (255, 0, 0)),
    "blue": painted((0, 0, 0), (0, 0, 128), (0, 0, 128)),
    "opaque": painted((0, 0, 0, 255), (255,) * 4, (255,) * 4),
    "on clear white": painted((255, 255, 255, 0), (255, 0, 0, 128), (255, 0, 0, 128)),
    "black on clear": painted((0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 255)),
    "palette": with_palette(),
}


def write(path, picture, **options):
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **options)
    return path


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_mask(tmp_path, form, suffix):
    mask = read_mask(write(tmp_path / f"a{suffix}", FORMS[form]))
    assert mask.dtype == np.uint8
    assert np.array_equal(mask, BOTH[None])


def test_jpeg_noise_and_soft_edges_do_not_grow_a_mask(tmp_path):
    assert dice(read_mask(write(tmp_path / "a.jpg", BOTH * 255, quality=60)), BOTH) > 0.995
    assert dice(read_mask(write(tmp_path / "a.png", cv2.GaussianBlur(BOTH * 255, (0, 0), 1.5))), BOTH) > 0.98


def test_several_files_give_their_union(tmp_path):
    paths = [write(tmp_path / "a.png", LEFT), write(tmp_path / "b.bmp", RIGHT > 0), write(tmp_path / "c.png", LEFT * 0)]
    assert np.array_equal(read_mask(paths), BOTH[None])


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_label_volumes(tmp_path, suffix, dtype):
    labels = np.stack([LEFT, 0 * LEFT, 3 * RIGHT + LEFT]).astype(dtype)
    sitk.WriteImage(sitk.GetImageFromArray(labels), path := tmp_path / f"a{suffix}")
    assert np.array_equal(read_mask(path, labels.shape), labels > 0)


def test_slicer_layers_are_all_lesion(tmp_path):
    image = sitk.GetImageFromArray(np.stack([LEFT, RIGHT], axis=2)[None], isVector=True)
    image.SetMetaData("Segment0_ID", "Segment_1")
    sitk.WriteImage(image, path := tmp_path / "a.seg.nrrd")
    assert np.array_equal(read_mask(path), BOTH[None])


@pytest.mark.parametrize("size", [(313, 235), (40, 30)])
def test_the_same_view_at_another_scale_is_resampled(tmp_path, size):
    path = write(tmp_path / "a.png", cv2.resize(BOTH * 255, size, interpolation=cv2.INTER_LINEAR))
    assert dice(read_mask(path, (1, 60, 80)), BOTH) > 0.95


@pytest.mark.parametrize("shape", [(1, 80, 60), (1, 60, 79), (1, 61, 81), (1, 120, 200), (2, 60, 80)])
def test_any_other_misfit_is_named(tmp_path, shape):
    with pytest.raises(ScanError, match=r"a\.png.*does not fit"):
        read_mask(write(tmp_path / "a.png", BOTH), shape)


def test_an_inverted_mask_is_not_taken_for_a_huge_lesion(tmp_path):
    with pytest.raises(ScanError, match="background"):
        read_mask(write(tmp_path / "a.png", 255 - BOTH * 255))


def test_published_masks(shared_data):
    published = shared_data / "as-published"
    paths = [path for pattern in ("*_mask*.png", "*_tumor.png", "masks/*.png") for path in published.rglob(pattern)]
    assert paths
    for path in paths:
        with Image.open(path) as image:
            assert np.array_equal(read_mask(path)[0], np.asarray(image.convert("RGB")).max(axis=2) > 127), path
    with pytest.raises(ScanError, match="does not fit"):
        read_mask(published / "BUS-UCLM/masks/HESN_002.png", read_shape(published / "BUS-UCLM/images/HESN_002.png"))


def test_a_blank_white_mask_is_not_taken_for_one_large_lesion(tmp_path):
    Image.new("L", (40, 30), 255).save(tmp_path / "normal.png")
    with pytest.raises(ScanError, match="background is not black"):
        read_mask(tmp_path / "normal.png")
