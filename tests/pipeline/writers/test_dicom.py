import shutil
import subprocess
import warnings
from dataclasses import replace

import cv2
import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import PATIENT, write_dicom
from pydicom.sr.codedict import codes
from segmentations import segmentation_of, two_lesions

from busnet.pipeline.writers import write_outputs
from busnet.transforms.reading import read_scan

# An odd number of pixels, so that the frames of a SEG do not start on whole bytes.
HEIGHT, WIDTH, SPACING = 45, 71, (0.07, 0.12)
ABSENT = dict.fromkeys([*PATIENT, "PatientSex", "StudyID", "StudyDate", "StudyTime", "Laterality"])
HEADERS = {
    "usual": {"mm_per_pixel": SPACING},
    "no patient": ABSENT,
    "no UIDs": {"StudyInstanceUID": None, "SeriesInstanceUID": ""},
    "old": {"StudyDate": "1997.04.24", "StudyTime": "14:04:38"},
    "anonymised": {"PatientName": "Anonymous", "PatientBirthDate": "REMOVED", "PatientSex": "U"},
    "lossy": {"LossyImageCompression": "01"},
}


def scan_with(folder, frames=1, **tags):
    pixels = np.zeros((frames, HEIGHT, WIDTH), np.uint8)
    with warnings.catch_warnings(action="ignore"):  # Some headers are invalid on purpose.
        path = write_dicom(folder / "scan.dcm", pixels if frames > 1 else pixels[0], **tags)
    return read_scan(path)


def write(folder, scan, mask=None):
    segmentation = segmentation_of(scan, two_lesions(*scan.pixels.shape) if mask is None else mask)
    with warnings.catch_warnings(action="error"):  # pydicom's warnings quote the patient's tags.
        written = write_outputs(segmentation, folder / "out", ["seg", "sr"])
    return segmentation, written["seg"][0], written["sr"][0]


def labels_in(seg_path, scan):
    """The segment number of each of the source's pixels, as highdicom finds it."""
    seg, uid, frames = hd.seg.segread(seg_path), scan.dicom.SOPInstanceUID, len(scan.pixels)
    if frames == 1:
        return seg.get_pixels_by_source_instance([uid], combine_segments=True)
    numbers = range(1, frames + 1)
    return seg.get_pixels_by_source_frame(uid, numbers, combine_segments=True, assert_missing_frames_are_empty=True)


def lesion_groups(sr_path):
    return hd.sr.srread(sr_path).content.get_planar_roi_measurement_groups()


@pytest.fixture
def errors_in():
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")

    def validate(path):
        lines = subprocess.run(["dciodvfy", path], capture_output=True, text=True, check=False).stderr.splitlines()
        assert {"Segmentation", "ComprehensiveSR"}.intersection(lines), "the kind of file was not recognised"
        return [line for line in lines if line.startswith("Error")]

    return validate


@pytest.mark.parametrize("frames", [1, 4])
def test_each_lesion_is_a_segment_on_its_own_frames(tmp_path, frames):
    scan = scan_with(tmp_path, frames, mm_per_pixel=SPACING)
    expected = two_lesions(frames, HEIGHT, WIDTH)
    expected[: frames // 4] = 0
    _, seg, _ = write(tmp_path, scan, expected.copy())
    expected[-1, -7:, -4:] = 2
    assert np.array_equal(labels_in(seg, scan), expected)


def test_simpleitk_reads_the_same_pixels(tmp_path):
    pixels = np.zeros((48, 72), np.uint8)
    scan = read_scan(write_dicom(tmp_path / "scan.dcm", pixels, mm_per_pixel=SPACING))
    segmentation, seg, _ = write(tmp_path, scan)
    image = sitk.ReadImage(seg)
    assert np.array_equal(sitk.GetArrayFromImage(image).any(axis=0), segmentation.mask)
    assert image.GetSpacing() == sitk.ReadImage(scan.path).GetSpacing()


def test_the_pieces_of_a_lesion_share_a_frame(tmp_path):
    scan, mask = scan_with(tmp_path, 3), np.zeros((3, HEIGHT, WIDTH), np.uint8)
    mask[:, 10:20, 10:40] = 1
    mask[1, :, 25] = 0
    _, seg, _ = write(tmp_path, scan, mask)
    assert np.array_equal(labels_in(seg, scan), mask)
    assert pydicom.dcmread(seg).NumberOfFrames == 3


@pytest.mark.parametrize("frames", [1, 4])
def test_finding_nothing_is_recorded(tmp_path, frames):
    scan = scan_with(tmp_path, frames)
    _, seg, sr = write(tmp_path, scan, np.zeros_like(scan.pixels))
    assert np.array_equal(labels_in(seg, scan), np.zeros_like(scan.pixels))
    assert hd.seg.segread(seg).get_segment_description(1).segment_label == "No lesion found"
    (group,) = hd.sr.srread(sr).content.get_image_measurement_groups()
    assert [count.value for count in group.get_measurements(name=codes.SCT.NumberOfLesions)] == [0]
    assert lesion_groups(sr) == []


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize(("spacing", "length", "area"), [(SPACING, "mm", "mm2"), (None, "{pixels}", "{square_pixels}")])
def test_the_report_holds_each_lesions_measurements(tmp_path, frames, spacing, length, area):
    scan = scan_with(tmp_path, frames, mm_per_pixel=spacing)
    segmentation, seg, sr = write(tmp_path, scan)
    segments = pydicom.dcmread(seg).SegmentSequence
    assert len({segment.TrackingUID for segment in segments}) == 2
    for lesion, group, segment in zip(segmentation.lesions, lesion_groups(sr), segments, strict=True):
        assert (group.tracking_uid, group.tracking_identifier) == (segment.TrackingUID, segment.TrackingID)
        measured = {item.name.meaning: (item.value, item.unit.value) for item in group.get_measurements()}
        assert measured == {
            "Long axis": (round(lesion.longest_diameter.length, 3), length),
            "Perpendicular Axis": (round(lesion.perpendicular_diameter.length, 3), length),
            "Width": (round(lesion.width, 3), length),
            "Depth": (round(lesion.depth, 3), length),
            "Area": (round(lesion.area, 3), area),
            "Depth to width": (round(lesion.depth_to_width, 3), "{ratio}"),
            "Certainty of Finding": (100, "%"),
        }
        (caliper,) = group.get_measurements(name=codes.SCT.LongAxis)[0].referenced_coordinates
        assert caliper.value == pytest.approx(lesion.longest_diameter.ends)
        assert [item.value.meaning.lower() for item in group.get_qualitative_evaluations()] == [lesion.orientation]
        assert [(site.value, site.laterality) for site in group.finding_sites] == [(codes.SCT.Breast, codes.SCT.Left)]
        image = group.roi.ContentSequence[0].ReferencedSOPSequence[0]
        assert image.ReferencedSOPInstanceUID == scan.dicom.SOPInstanceUID
        assert image.get("ReferencedFrameNumber") == (lesion.largest_frame + 1 if frames > 1 else None)


def test_the_reports_outlines_enclose_exactly_the_marked_pixels(tmp_path):
    segmentation, _, sr = write(tmp_path, scan_with(tmp_path))
    enclosed = np.zeros((HEIGHT, WIDTH), int)
    for group in lesion_groups(sr):
        polygon = group.roi.value.astype(np.float32)
        assert np.array_equal(polygon[0], polygon[-1])
        for y, x in np.ndindex(HEIGHT, WIDTH):
            enclosed[y, x] += cv2.pointPolygonTest(polygon, (x + 0.5, y + 0.5), False) > 0
    assert np.array_equal(enclosed, segmentation.mask)


def test_an_outline_too_intricate_for_dicom_is_simplified(tmp_path):
    comb = np.zeros((1, 200, 400), np.uint8)
    comb[0, 0] = comb[0, :, ::4] = comb[0, ::4, 1::4] = 1
    _, _, sr = write(tmp_path, read_scan(write_dicom(tmp_path / "scan.dcm", comb[0])), comb)
    (group,) = lesion_groups(sr)
    assert len(group.roi.value) < 8192
    assert np.ptp(group.roi.value, axis=0) == pytest.approx((398, 200), abs=2)


@pytest.mark.parametrize("marked", [True, False])
def test_codes_mean_what_the_standard_says(tmp_path, marked):
    from pydicom.sr._concepts_dict import concepts

    scan = scan_with(tmp_path, ImageLaterality="R")
    _, *paths = write(tmp_path, scan, two_lesions(1, HEIGHT, WIDTH) * marked)
    sequences = [element for path in paths for element in pydicom.dcmread(path).iterall() if element.VR == "SQ"]
    used = [item for sequence in sequences for item in sequence if item.get("CodingSchemeDesignator") in ("DCM", "SCT")]
    assert len(used) > 10
    for item in used:
        scheme = concepts[item.CodingSchemeDesignator].values()
        meanings = [entry[item.CodeValue][0].split(" (")[0].lower() for entry in scheme if item.CodeValue in entry]
        assert item.CodeMeaning.lower() in meanings


@pytest.mark.parametrize(
    ("charset", "name"),
    [("ISO_IR 100", "Müller^Zoë"), ("ISO_IR 144", "Иванова^Анна"), (["", "ISO 2022 IR 87"], "Yamada^Hana=山田^花")],
)
def test_both_join_the_patients_study_in_series_of_their_own(tmp_path, charset, name):
    scan = scan_with(tmp_path, SpecificCharacterSet=charset, PatientName=name, **HEADERS["old"])
    seg, sr = map(pydicom.dcmread, write(tmp_path, scan)[1:])
    for derived in (seg, sr):
        assert (derived.PatientName, derived.StudyDate, derived.StudyTime) == (name, "19970424", "140438")
        for keyword in ("PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyInstanceUID"):
            assert derived.get(keyword) == scan.dicom.get(keyword)
    for keyword in ("SeriesInstanceUID", "SOPInstanceUID"):
        assert len({instance.get(keyword) for instance in (seg, sr, scan.dicom)}) == 3


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_an_invalid_uid_is_kept_and_not_logged(tmp_path, caplog):
    scan = scan_with(tmp_path, StudyInstanceUID="1.2.PID7741902", SOPInstanceUID="1.02.3")
    caplog.clear()
    _, seg, sr = write(tmp_path, scan)
    assert caplog.messages == []
    assert {pydicom.dcmread(path).StudyInstanceUID for path in (seg, sr)} == {"1.2.PID7741902"}


def test_a_scan_without_any_uid_gets_one_study_for_both(tmp_path):
    scan = scan_with(tmp_path)
    for keyword in ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
        del scan.dicom[keyword]
    seg, sr = (pydicom.dcmread(path).StudyInstanceUID for path in write(tmp_path, scan)[1:])
    other = pydicom.dcmread(write(tmp_path, replace(scan, pixels=scan.pixels + 1))[1]).StudyInstanceUID
    assert seg.is_valid
    assert seg == sr != other


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize(("frames", "marked"), [(1, True), (1, False), (4, True), (4, False)])
def test_both_conform(tmp_path, errors_in, header, frames, marked):
    scan = scan_with(tmp_path, frames, **HEADERS[header])
    _, seg, sr = write(tmp_path, scan, two_lesions(frames, HEIGHT, WIDTH) * marked)
    assert (errors_in(seg), errors_in(sr)) == ([], [])


def test_every_real_file_gets_a_readable_and_conformant_pair(tmp_path, shared_data, errors_in):
    paths = sorted((shared_data / "dicom").rglob("*.dcm"))
    assert paths
    for path in paths:
        scan = read_scan(path)
        segmentation, seg, sr = write(tmp_path, scan)
        assert np.array_equal(labels_in(seg, scan) > 0, segmentation.mask_frames), path.name
        assert len(lesion_groups(sr)) == 2, path.name
        errors = errors_in(seg) + errors_in(sr)
        if scan.dicom.SOPInstanceUID.startswith("999."):  # The source's own UIDs, which must be kept.
            errors = [error for error in errors if 'Illegal root for UID - "999.' not in error]
        if len(scan.pixels) > 1 and scan.dicom.SOPClassUID == pydicom.uid.UltrasoundImageStorage:
            # The source calls itself a still and has several frames, which must be told apart all the same.
            errors = [error for error in errors if "not multi-frame" not in error]
        assert errors == [], path.name
