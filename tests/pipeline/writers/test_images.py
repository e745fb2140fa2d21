import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import write_dicom
from PIL import Image
from scipy.spatial.transform import Rotation
from segmentations import segmentation_of, two_lesions

from busnet.pipeline.writers import write_outputs
from busnet.transforms.reading import read_mask, read_scan
from busnet.transforms.scan import Scan

OBLIQUE = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()


def write_volume(path, pixels, direction=OBLIQUE):
    image = sitk.GetImageFromArray(pixels)
    image.SetSpacing((0.07, 0.12, 2.5))
    image.SetOrigin((11.5, -20.25, 3))
    image.SetDirection(direction.ravel().tolist())
    sitk.WriteImage(image, path)


SOURCES = {
    "still.png": (1, lambda path, pixels: Image.fromarray(pixels[0]).save(path)),
    "still.dcm": (1, lambda path, pixels: write_dicom(path, pixels[0], mm_per_pixel=(0.07, 0.12))),
    "spaced.dcm": (1, lambda path, pixels: write_dicom(path, pixels[0], PixelSpacing=[0.12, 0.07])),
    "cine.dcm": (3, lambda path, pixels: write_dicom(path, pixels, mm_per_pixel=(0.07, 0.12))),
    "still.nii.gz": (1, write_volume),
    "cine.nrrd": (3, write_volume),
    "mirrored.mha": (3, lambda path, pixels: write_volume(path, pixels, OBLIQUE * [1, -1, 1])),
}


def corners(image):
    """Where ITK puts the far ends of each axis; a flat picture lies at z = 0."""
    image = sitk.JoinSeries([image]) if image.GetDimension() == 2 else image
    indices = np.vstack([[0, 0, 0], np.diag(np.array(image.GetSize()) - 1)])
    return np.array([image.TransformIndexToPhysicalPoint(index) for index in indices.tolist()])


@pytest.mark.parametrize("name", SOURCES)
def test_volumes_overlay_their_source(tmp_path, name):
    frames, write_source = SOURCES[name]
    mask = two_lesions(frames, 45, 70)
    write_source(tmp_path / name, mask * 200)
    source = sitk.ReadImage(tmp_path / name)
    written = write_outputs(segmentation_of(read_scan(tmp_path / name), mask), tmp_path / "mask", ["nifti", "nrrd"])
    for (path,) in written.values():
        image = sitk.ReadImage(path)
        assert image.GetPixelID() == sitk.sitkUInt8
        assert np.array_equal(sitk.GetArrayFromImage(image), mask)
        assert corners(image) == pytest.approx(corners(source), abs=1e-4)


def test_nibabel_places_a_mask_on_its_source(tmp_path):
    mask = two_lesions(3, 45, 70)
    write_volume(tmp_path / "scan.nii", mask)
    (path,) = write_outputs(segmentation_of(read_scan(tmp_path / "scan.nii"), mask), tmp_path / "m", ["auto"])["nifti"]
    source, image = nibabel.load(tmp_path / "scan.nii"), nibabel.load(path)
    assert np.array_equal(image.dataobj, source.dataobj)
    assert np.asarray(image.dataobj).dtype == np.uint8
    assert image.get_sform() == pytest.approx(source.affine, abs=1e-5)
    assert image.get_qform() == pytest.approx(source.affine, abs=1e-5)
    assert image.header.get_xyzt_units()[0] == "mm"


@pytest.mark.parametrize("spacing", [None, (0.1, 0.1)])
def test_a_grid_of_plain_pixels_is_not_called_millimetres(tmp_path, spacing):
    mask = two_lesions(1, 45, 70)
    (path,) = write_outputs(segmentation_of(Scan(mask, None, spacing), mask), tmp_path / "m", ["nifti"])["nifti"]
    assert nibabel.load(path).header.get_xyzt_units()[0] == "unknown"


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("order", ["C", "F"])
def test_masks_read_back_whatever_their_memory_layout(tmp_path, frames, order):
    mask = np.array(two_lesions(frames, 45, 70), order=order)
    written = write_outputs(segmentation_of(Scan(mask), mask), tmp_path / "m", ["png", "nifti", "nrrd"])
    for frame, path in zip(mask, written.pop("png"), strict=True):
        with Image.open(path) as picture:
            assert picture.mode == "L"
            assert np.array_equal(picture, frame * 255)
    for (path,) in written.values():
        assert np.array_equal(read_mask(path), mask)


@pytest.mark.parametrize("name", ["nifti", "nrrd"])
def test_a_long_cine_is_written_without_a_copy(tmp_path, name):
    mask = np.zeros((100, 768, 1024), np.uint8)
    mask[60, 100:200, 300:500] = 1
    segmentation = segmentation_of(Scan(mask), mask)
    tracemalloc.start()
    (path,) = write_outputs(segmentation, tmp_path / "m", [name])[name]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < mask.nbytes / 20
    assert path.stat().st_size < mask.nbytes / 200
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), mask)
