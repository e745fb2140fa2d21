import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dicom_files import ultrasound_dataset
from segmentations import segmentation_of, two_lesions

from busnet.pipeline.writers import MASK_FORMATS, images, write_outputs
from busnet.transforms.scan import Scan


def result(frames=1, dicom=False, path=None):
    mask = two_lesions(frames, 40, 60)
    return segmentation_of(Scan(mask, path, dicom=ultrasound_dataset(mask) if dicom else None), mask)


@pytest.mark.parametrize(
    ("frames", "dicom", "formats", "expected"),
    [
        (1, False, ["auto"], {"png": [".png"]}),
        (2, False, ["auto"], {"nifti": [".nii.gz"]}),
        (2, False, ["png"], {"png": [".frames/0000.png", ".frames/0001.png"]}),
        (1, False, ["nrrd", "auto", "png"], {"nrrd": [".nrrd"], "png": [".png"]}),
        (1, False, [], {"png": [".png"]}),
        (1, True, ["sr", "seg"], {"seg": [".seg.dcm"], "sr": [".sr.dcm"]}),
        (2, True, ["sr"], {"nifti": [".nii.gz"], "sr": [".sr.dcm"]}),
        (1, False, ["seg", "sr"], {"png": [".png"]}),
        (1, False, ["seg", "nrrd"], {"nrrd": [".nrrd"]}),
    ],
)
def test_a_mask_is_always_written_and_comes_first(tmp_path, frames, dicom, formats, expected):
    base = tmp_path / "new folder" / "1.2.840 échographie.v2"
    written = write_outputs(result(frames, dicom), base, formats)
    assert list(written.items()) == [(name, [Path(f"{base}{end}") for end in ends]) for name, ends in expected.items()]
    on_disk = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert on_disk == {path for paths in written.values() for path in paths}


def test_a_shorter_cine_leaves_no_frames_of_the_one_that_it_replaces(tmp_path):
    write_outputs(result(5), tmp_path / "a", ["png"])
    written = write_outputs(result(2), tmp_path / "a", ["png"])
    assert sorted((tmp_path / "a.frames").iterdir()) == written["png"]


def test_the_user_is_told_why_there_is_no_seg(tmp_path, caplog):
    write_outputs(result(path=Path("left.jpg")), tmp_path / "a", ["seg", "sr"])
    assert caplog.messages == ["left.jpg is not DICOM, so it gets a mask but no SEG or SR"]


def test_an_unknown_format_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match="'jpeg'; choose from " + ", ".join(MASK_FORMATS)):
        write_outputs(result(), tmp_path / "a", ["png", "jpeg"])
    assert not list(tmp_path.iterdir())


def test_the_scan_is_never_overwritten(tmp_path):
    source = tmp_path / "a.png"
    source.write_bytes(b"the scan")
    with pytest.raises(FileExistsError, match="the scan itself"):
        write_outputs(result(path=source), tmp_path / ".." / tmp_path.name / "a", ["auto"])
    assert source.read_bytes() == b"the scan"


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    (path,) = write_outputs(result(), tmp_path / "a", ["nrrd"])["nrrd"]
    before = path.read_bytes()

    def full_disk(header, frames, file):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(images, "_write_gzip", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_outputs(result(3), tmp_path / "a", ["nrrd"])
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_writing_leaves_the_mask_as_it_was(tmp_path):
    segmentation = result(dicom=True)
    write_outputs(segmentation, tmp_path / "a", MASK_FORMATS)
    assert np.array_equal(segmentation.mask_frames, two_lesions(1, 40, 60))


def test_the_names_of_the_formats_cost_no_heavy_import():
    code = "import sys; from busnet.pipeline.writers import MASK_FORMATS; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "busnet.pipeline.writers" in loaded
    assert not {"numpy", "cv2", "pydicom", "nibabel", "torch"}.intersection(loaded)
