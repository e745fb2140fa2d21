import csv
import struct
import tracemalloc

import cv2
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import (
    PATIENT,
    encode,
    region,
    save,
    set_streams,
    ultrasound_dataset,
    write_dicom,
    write_dicomdir,
    write_other_dicom,
)
from PIL import Image
from pydicom import uid
from pydicom.pixels import convert_color_space

from busnet.pipeline.phantoms import make_phantom
from busnet.transforms.reading import may_be_scan, read_scan, read_shape
from busnet.transforms.scan import NotAScan, ScanError

GREY = np.random.default_rng(0).integers(0, 256, (3, 37, 45), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (3, 37, 46, 3), np.uint8)
LOSSLESS = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


def assert_is_luminance(pixels, colours, tolerance=0.6):
    assert np.abs(pixels - colours @ [0.299, 0.587, 0.114]).max() <= tolerance


def test_real_files_match_their_expected_values(shared_data):
    with (shared_data / "dicom" / "expected.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert rows
    for row in rows:
        path = shared_data / "dicom" / row["file"]
        scan = read_scan(path)
        _, height, width = shape = tuple(int(row[key]) for key in ("frames", "rows", "columns"))
        assert scan.pixels.shape == read_shape(path) == shape, path
        assert scan.pixels[0].mean() == pytest.approx(float(row["mean_luma"]), abs=0.5), path
        quarter = scan.pixels[0, : height // 2, : width // 2]
        assert quarter.mean() == pytest.approx(float(row["luma_top_left_quarter"]), abs=0.5), path
        if row["spacing"] == "none":
            assert scan.mm_per_pixel is None, path
        elif row["spacing"] == "required" or scan.mm_per_pixel:
            assert scan.mm_per_pixel == pytest.approx((float(row["mm_x"]), float(row["mm_y"])), abs=1e-5), path


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_lossless_forms_give_the_same_pixels(tmp_path, syntax):
    def through(pixels, **tags):
        return read_scan(write_dicom(tmp_path / "a", pixels, syntax=syntax, **tags)).pixels

    assert np.array_equal(through(GREY), GREY)
    assert np.array_equal(through(GREY[0, :36]), GREY[:1, :36])
    assert np.array_equal(through(255 - GREY, PhotometricInterpretation="MONOCHROME1"), GREY)
    assert np.array_equal(through(GREY * np.uint16(257)), GREY)
    assert_is_luminance(through(COLOUR), COLOUR)
    ybr = convert_color_space(COLOUR, "RGB", "YBR_FULL")
    assert_is_luminance(through(ybr, PhotometricInterpretation="YBR_FULL"), COLOUR)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_declared_depth_is_used_and_spare_bits_are_not(tmp_path, bits):
    stored = (2**bits - 1 - (GREY.astype(np.uint16) << (bits - 8))) | 0x8000
    path = write_dicom(tmp_path / "a", stored, BitsStored=bits, PhotometricInterpretation="MONOCHROME1")
    assert np.array_equal(read_scan(path).pixels, GREY)


def test_planes_and_subsampled_colour(tmp_path):
    planes = COLOUR.transpose(0, 3, 1, 2).tobytes()
    assert_is_luminance(
        read_scan(write_dicom(tmp_path / "a", COLOUR, PlanarConfiguration=1, PixelData=planes)).pixels, COLOUR
    )
    luma = COLOUR[..., 0]
    packed = np.concatenate([luma.reshape(-1, 2), np.full((luma.size // 2, 2), 99, np.uint8)], axis=1).tobytes()
    path = write_dicom(tmp_path / "b", COLOUR, PhotometricInterpretation="YBR_FULL_422", PixelData=packed)
    assert np.array_equal(read_scan(path).pixels, luma)


def test_bytes_in_big_endian_words_across_odd_frames(tmp_path):
    dataset = ultrasound_dataset(GREY)
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    dataset.add_new("PixelData", "OW", np.frombuffer(GREY.tobytes() + b"\0", "u2").byteswap().tobytes())
    assert np.array_equal(read_scan(save(dataset, tmp_path / "a")).pixels, GREY)


@pytest.mark.parametrize("word", ["<u2", ">u2"])
@pytest.mark.parametrize("segmented", [False, True])
def test_palettes(tmp_path, word, segmented):
    palette = COLOUR.reshape(-1, 3)[:256]
    dataset = ultrasound_dataset(GREY, PhotometricInterpretation="PALETTE COLOR")
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian if word == ">u2" else uid.ExplicitVRLittleEndian
    for name, values in zip(("Red", "Green", "Blue"), palette.T.astype(int) << 8, strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        table = np.array([0, 256, *values] if segmented else values).astype(word).tobytes()
        dataset.add_new(f"{'Segmented' * segmented}{name}PaletteColorLookupTableData", "OW", table)
    assert_is_luminance(read_scan(save(dataset, tmp_path / "a")).pixels, palette[GREY])


@pytest.mark.parametrize("stream_kind", ["ycbcr", "ycbcr called rgb", "rgb", "unmarked rgb"])
def test_jpeg_colours_in_fragments_without_an_offset_table(tmp_path, stream_kind):
    colours = np.stack([np.asarray(Image.fromarray(frame[:3, :3]).resize((48, 40))) for frame in COLOUR])
    streams = [encode(frame, quality=98, keep_rgb="ycbcr" not in stream_kind) for frame in colours]
    if stream_kind == "unmarked rgb":
        for old, new in (
            (b"Adobe", b"Other"),
            (b"R\x11\0G\x11\0B", b"\1\x11\0\2\x11\0\3"),
            (b"R\0G\0B", b"\1\0\2\0\3"),
        ):
            assert old in streams[0]
            streams = [stream.replace(old, new, 1) for stream in streams]
    dataset = ultrasound_dataset(colours, PhotometricInterpretation="YBR_FULL_422" if stream_kind == "ycbcr" else "RGB")
    set_streams(dataset, uid.JPEGBaseline8Bit, streams, fragments_per_frame=3, has_bot=False)
    assert_is_luminance(read_scan(save(dataset, tmp_path / "a")).pixels, colours, tolerance=4)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_bare_data_set_with_a_broken_private_tag(tmp_path, implicit):
    dataset = ultrasound_dataset(GREY[0], mm_per_pixel=(0.1, 0.2))
    del dataset.file_meta
    dataset.add_new(0x00091001, "SH", "ODD123")
    path = tmp_path / "1.2.840.7"
    pydicom.dcmwrite(path, dataset, implicit_vr=implicit, little_endian=True)
    path.write_bytes(path.read_bytes().replace(b"SH\x06\0ODD", b"FD\x06\0ODD"))
    assert may_be_scan(path)
    scan = read_scan(path)
    assert np.array_equal(scan.pixels, GREY[:1])
    assert scan.mm_per_pixel == pytest.approx((0.1, 0.2))
    assert scan.dicom.PatientID == PATIENT["PatientID"]
    assert "PixelData" not in scan.dicom


@pytest.mark.parametrize(
    ("options", "spacing", "count"),
    [
        ({}, None, 0),
        (
            {"regions": [region(0, 30, 45, 37, spatial_format=3, units=4), region(0, 0, 45, 30, (0.1, 0.2))]},
            (0.1, 0.2),
            1,
        ),
        ({"regions": [region(0, 0, 46, 38)]}, (0.1, 0.1), 1),
        ({"regions": [region(5, 5, 90, 70)], "PixelSpacing": [0.1, 0.1]}, None, 0),
        ({"regions": [region(0, 0, 45, 37, units=0)]}, None, 1),
        ({"regions": [region(0, 0, 45, 37, (0, 0))]}, None, 1),
        ({"regions": [region(10, 10, 30, 30, data_type=2), region(0, 0, 45, 37)]}, (0.1, 0.1), 1),
        ({"regions": [region(10, 10, 30, 30, (0.05, 0.05)), region(0, 0, 45, 37)]}, None, 1),
        ({"regions": [region(0, 0, 22, 37), region(22, 0, 45, 37)]}, (0.1, 0.1), 2),
        ({"regions": [region(0, 0, 22, 37), region(22, 0, 45, 37, (0.2, 0.2))]}, None, 2),
        ({"PixelSpacing": [0.2, 0.3]}, (0.3, 0.2), 0),
        ({"PixelSpacing": [1, 1]}, None, 0),
        ({"PixelSpacing": ""}, None, 0),
        ({"PixelSpacing": [0.5, 0.5], "mm_per_pixel": (0.1, 0.1)}, (0.1, 0.1), 1),
    ],
)
def test_millimetres_are_never_guessed(tmp_path, options, spacing, count):
    scan = read_scan(write_dicom(tmp_path / "a", GREY[0], **options))
    assert scan.mm_per_pixel == (spacing and pytest.approx(spacing))
    assert len(scan.regions) == count
    assert all(found.right <= 45 and found.bottom <= 37 for found in scan.regions)


def test_pixel_aspect_without_millimetres(tmp_path):
    scan = read_scan(write_dicom(tmp_path / "a", GREY[0], PixelAspectRatio=[4, 3]))
    assert (scan.mm_per_pixel, scan.pixel_aspect) == (None, pytest.approx(4 / 3))


@pytest.mark.parametrize("pixels", [GREY, GREY[0]], ids=["cine", "still"])
@pytest.mark.parametrize(
    "tags",
    [
        {"mm_per_pixel": (0.1, 0.2)},
        {"PixelSpacing": [0.2, 0.3]},
        {"SOPClassUID": uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage},
        {"PixelSpacing": [0.2, 0.3], "SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"ImagePositionPatient": [1, 2, 3], "ImageOrientationPatient": [0, 0.6, 0.8, 1, 0, 0]},
    ],
)
def test_affine_is_itks(tmp_path, pixels, tags):
    path = write_dicom(tmp_path / "a.dcm", pixels, **tags)
    expected = sitk.ReadImage(path).TransformIndexToPhysicalPoint((5, 7, 2))
    assert (read_scan(path).affine @ (5, 7, 2, 1))[:3] * (-1, -1, 1) == pytest.approx(expected)


def test_the_rest_of_an_export_is_not_a_scan(tmp_path):
    for path, cause in (
        (write_dicomdir(tmp_path / "DICOMDIR"), "DICOMDIR"),
        (write_other_dicom(tmp_path / "sr"), "SR"),
        (write_other_dicom(tmp_path / "us_sr", modality="US"), "SR"),
        (write_other_dicom(tmp_path / "seg", uid.SegmentationStorage, "SEG"), "Segmentation"),
        (write_other_dicom(tmp_path / "ct", uid.CTImageStorage, "CT"), "CT"),
        (write_other_dicom(tmp_path / "form", uid.SecondaryCaptureImageStorage, "OT"), "OT"),
    ):
        with pytest.raises(NotAScan, match=cause):
            read_scan(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [*LOSSLESS, uid.JPEGBaseline8Bit], ids=lambda syntax: syntax.keyword)
def test_a_file_cut_anywhere_is_an_error_that_names_no_patient(tmp_path, syntax):
    path = write_dicom(tmp_path / "a.dcm", GREY, syntax=syntax, mm_per_pixel=(0.1, 0.1))
    data = path.read_bytes()
    for length in (*range(0, 1000, 13), *range(1000, len(data) - 10, 499)):
        path.write_bytes(data[:length])
        with pytest.raises(ScanError) as caught:
            read_scan(path)
        assert not isinstance(caught.value, NotAScan), length
        assert not any(value[:7] in str(caught.value) for value in PATIENT.values())


def test_missing_frames_half_frames_and_video_are_named(tmp_path):
    streams = [encode(frame) for frame in GREY]
    for syntax, held, cause in (
        (uid.JPEGBaseline8Bit, streams[:2], "2 of its 3 frames"),
        (uid.JPEGBaseline8Bit, [*streams[:2], streams[2][:-300]], "truncated"),
        (uid.RLELossless, [struct.pack("<16L", 1, 64, *[0] * 14) + b"\xf0\x07"] * 3, "damaged"),
        (uid.MPEG4HP41, streams, "MPEG"),
    ):
        dataset = ultrasound_dataset(GREY)
        set_streams(dataset, syntax, held)
        with pytest.raises(ScanError, match=cause):
            read_scan(save(dataset, tmp_path / "a"))


@pytest.mark.parametrize(
    "tags", [{"Rows": 60_000}, {"NumberOfFrames": 10_001}, {"NumberOfFrames": 9000, "Rows": 1000, "Columns": 1000}]
)
def test_limits_are_refused_from_the_header(tmp_path, tags):
    with pytest.raises(ScanError, match="limit"):
        read_scan(write_dicom(tmp_path / "a", GREY, **tags))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_a_colour_cine_takes_little_more_memory_than_its_luminance(tmp_path, syntax):
    path = write_dicom(tmp_path / "a", np.tile(COLOUR[:1], (100, 5, 5, 1)), syntax=syntax)
    read_shape(path)
    tracemalloc.start()
    try:
        pixels = read_scan(path).pixels
        assert tracemalloc.get_traced_memory()[1] < 1.2 * pixels.nbytes
    finally:
        tracemalloc.stop()


def test_a_capture_of_modality_other_is_a_scan_if_it_shows_speckle(tmp_path):
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT"}
    tissue, page = make_phantom(0)[0], np.full((400, 600), 255, np.uint8)
    for line in range(20, 400, 18):
        cv2.putText(page, "Left breast, 2 o'clock: " * 3, (5, line), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 0, 1, cv2.LINE_AA)
    assert np.array_equal(read_scan(write_dicom(tmp_path / "a", tissue, **capture)).pixels[0], tissue)
    with pytest.raises(NotAScan, match="no speckle"):
        read_scan(write_dicom(tmp_path / "b", page, **capture))
    with pytest.raises(NotAScan, match="scanned document"):
        read_scan(write_dicom(tmp_path / "c", tissue, ConversionType="SD", **capture))


@pytest.mark.parametrize("spacing", [0.2646, 0.353])
def test_a_rounded_print_resolution_is_no_spacing(tmp_path, spacing):
    assert read_scan(write_dicom(tmp_path / "a", GREY, PixelSpacing=[spacing, spacing])).mm_per_pixel is None
