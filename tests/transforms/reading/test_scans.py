import struct
import subprocess
import sys
import zlib

import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from busnet.transforms.reading import may_be_scan, read_scan, read_shape, scan_from_array, scan_stem
from busnet.transforms.scan import ScanError

GREY = np.random.default_rng(0).integers(0, 256, (36, 50), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (36, 50, 3), np.uint8)
CINE = np.stack([GREY, GREY // 32, GREY[::-1]])
VOLUMES = [".nii", ".nii.gz", ".nrrd", ".mha"]
DEEP = {
    "8 in 16": lambda grey: grey.astype(np.uint16),
    "12 shifted": lambda grey: grey.astype(np.uint16) << 4,
    "12 scaled": lambda grey: (grey * (4095 / 255)).round().astype(np.uint16),
    "16 shifted": lambda grey: grey.astype(np.uint16) << 8,
    "16 scaled": lambda grey: grey * np.uint16(257),
}


def write_volume(path, array, *, colour=False, compress=False, **geometry):
    image = sitk.GetImageFromArray(array, isVector=colour)
    for name, value in geometry.items():
        getattr(image, f"Set{name}")(value)
    sitk.WriteImage(image, path, compress)
    return path


def lps(scan, index):
    return (scan.affine @ (*index, 1))[:3] * (-1, -1, 1)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(suffix, mode) for suffix in (".png", ".bmp", ".tif") for mode in ("L", "RGB", "RGBA", "P")] + [(".png", "LA")],
)
def test_picture_forms_give_the_same_pixels(tmp_path, suffix, mode):
    image = Image.fromarray(255 - GREY if mode == "P" else GREY).convert(mode)
    if mode == "P":
        image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    if mode.endswith("A"):
        image.putalpha(100)
    path = tmp_path / f"Lésion à gauche{suffix.upper()}"
    image.save(path)
    scan = read_scan(path)
    assert np.array_equal(scan.pixels, GREY[None])
    assert read_shape(path) == (1, 36, 50)
    assert scan.pixels.flags.writeable and scan.pixels.flags.c_contiguous


@pytest.mark.parametrize("depth", DEEP)
@pytest.mark.parametrize("suffix", [".png", ".tif", ".nrrd"])
def test_deep_forms_give_the_same_pixels(tmp_path, suffix, depth):
    grey = GREY // 2  # so that stretching to the brightest pixel would show
    assert np.array_equal(read_scan(write_volume(tmp_path / f"a{suffix}", DEEP[depth](grey))).pixels[0], grey)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", *VOLUMES])
def test_colour_is_bt601_luminance(tmp_path, suffix):
    pixels = read_scan(write_volume(tmp_path / f"a{suffix}", COLOUR, colour=True)).pixels
    assert np.array_equal(pixels, scan_from_array(COLOUR).pixels)
    assert np.abs(pixels[0] - COLOUR @ [0.299, 0.587, 0.114]).max() < 0.6


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_turns_the_picture_upright(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(path, exif=exif, dpi=(72, 144))
    scan = read_scan(path)
    with path.open("rb") as file:
        assert np.array_equal(scan.pixels[0], ImageOps.exif_transpose(Image.open(file)))
    assert read_shape(path) == scan.pixels.shape
    assert scan.mm_per_pixel is None
    if suffix != ".tif" or orientation == 1:
        source = sitk.ReadImage(path)
        for x, y in ((0, 0), (30, 7), (4, 33)):
            assert source[source.TransformPhysicalPointToIndex(lps(scan, (x, y, 0))[:2])] == scan.pixels[0, y, x]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
@pytest.mark.parametrize("options", [{}, {"dpi": (300, 200)}])
def test_print_resolution_places_a_picture_but_is_no_calibration(tmp_path, suffix, options):
    Image.fromarray(GREY).save(path := tmp_path / f"a{suffix}", **options)
    scan = read_scan(path)
    assert (scan.mm_per_pixel, scan.pixel_aspect) == (None, 1)
    assert lps(scan, (5, 7, 0))[:2] == pytest.approx(sitk.ReadImage(path).TransformIndexToPhysicalPoint((5, 7)))


def test_tiff_pages_are_frames(tmp_path):
    first, *others = map(Image.fromarray, CINE)
    first.save(path := tmp_path / "a.tiff", save_all=True, append_images=others, compression="tiff_lzw")
    assert np.array_equal(read_scan(path).pixels, CINE)


@pytest.mark.parametrize("suffix", VOLUMES)
@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_volumes_keep_pixels_spacing_and_place(tmp_path, suffix, case):
    geometry = {"Spacing": (0.1, 0.25, 2), "Origin": (3, -4, 5), "Direction": (0, 0, 1, 1, 0, 0, 0, 1, 0)}
    path = write_volume(tmp_path / f"a{suffix}", CINE, **geometry)
    expected = sitk.ReadImage(path).TransformIndexToPhysicalPoint((5, 7, 2))
    scan = read_scan(path.rename(tmp_path / f"é b{case(suffix)}"))
    assert np.array_equal(scan.pixels, CINE)
    assert (scan.mm_per_pixel, scan.pixel_aspect) == ((0.1, 0.25), pytest.approx(2.5))
    assert lps(scan, (5, 7, 2)) == pytest.approx(expected)


def test_a_compressed_nifti_is_not_mistaken_for_its_neighbour(tmp_path):
    write_volume(tmp_path / "a.nii", 255 - GREY)
    assert np.array_equal(read_scan(write_volume(tmp_path / "a.nii.gz", GREY)).pixels[0], GREY)


@pytest.mark.parametrize("spacing", [(1, 1), (25.4 / 72, 25.4 / 72), (1, 4 / 3)])
def test_default_spacing_is_unknown(tmp_path, spacing):
    assert read_scan(write_volume(tmp_path / "a.nii", GREY, Spacing=spacing)).mm_per_pixel is None


def test_nifti_time_series_in_other_units(tmp_path):
    image = nibabel.Nifti1Image(CINE.T[:, :, None].astype(np.float32) / 255, np.diag([80.0, 90.0, 1, 1]))
    image.header.set_xyzt_units("micron")
    image.to_filename(path := tmp_path / "a.nii.gz")
    scan = read_scan(path)
    assert np.array_equal(scan.pixels, CINE)
    assert scan.mm_per_pixel == pytest.approx((0.08, 0.09))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", *VOLUMES])
def test_a_truncated_file_is_an_error(tmp_path, suffix, compress):
    path = write_volume(tmp_path / f"a{suffix}", GREY, compress=compress)
    data = path.read_bytes()
    for share in (0.01, 0.1, 0.5, 0.9):
        path.write_bytes(data[: int(share * len(data))])
        with pytest.raises(ScanError, match="truncated"):
            read_scan(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_truncated_tiff_cine_is_never_a_shorter_one(tmp_path, compression):
    first, *others = map(Image.fromarray, CINE[:, :8, :8])
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=others, compression=compression)
    data = path.read_bytes()
    for length in range(8, len(data) - 24, 5):
        path.write_bytes(data[:length])
        with pytest.raises(ScanError):
            read_scan(path)


def test_other_failures_name_their_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.jpg").write_text("<html>Not found</html>")
    (tmp_path / "folder.png").mkdir()
    for name, cause in {
        "empty.png": "empty",
        "text.jpg": "not a PNG",
        "folder.png": "not a file",
        "x": "no such",
    }.items():
        with pytest.raises(ScanError, match=cause):
            read_scan(tmp_path / name)


def test_content_decides_the_format(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.jpg", "PNG")
    assert np.array_equal(read_scan(tmp_path / "a.jpg").pixels[0], GREY)


def test_limits_are_refused_from_the_header(tmp_path):
    png = cv2.imencode(".png", GREY)[1].tobytes()
    header = b"IHDR" + struct.pack(">2L", 50_000, 50_000) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">L", zlib.crc32(header)) + png[33:])
    nrrd = "NRRD0004\ntype: {}\ndimension: 3\nsizes: 1000 1000 {}\nendian: little\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_text(nrrd.format("uchar", 5000))
    (tmp_path / "b.nrrd").write_text(nrrd.format("double", 1000))
    for path in tmp_path.iterdir():
        with pytest.raises(ScanError, match="limit"):
            read_scan(path)


@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from([(), (1,), (3,), (4,)]), st.sampled_from("BhHilfd"))
def test_arrays_of_any_layout_and_type(seed, frames, channels, dtype):
    grey = np.random.default_rng(seed).integers(0, 256, (frames, 9, 12), np.uint8)
    array = np.repeat(grey[..., None], channels[0], axis=3) if channels else grey
    array = np.asfortranarray(array / 255 if dtype == "f" else array, dtype)
    assert np.array_equal(scan_from_array(array[0] if frames == 1 else array).pixels, grey)


def test_all_frames_of_a_deep_cine_share_one_scale():
    assert np.array_equal(scan_from_array(CINE * np.uint16(257)).pixels, CINE)


def test_standardised_values_are_stretched():
    assert np.array_equal(scan_from_array((GREY - GREY.mean()) / GREY.std()).pixels[0], GREY)


@pytest.mark.parametrize(
    "array", [np.zeros(9), np.zeros((0, 9)), np.zeros((2, 3, 9, 9)), np.full((9, 9), np.nan), np.full((9, 9), "a")]
)
def test_other_arrays_are_refused(array):
    with pytest.raises(ScanError):
        scan_from_array(array)


def test_names(tmp_path):
    files = {"a.JPEG": b"", "b.Nii.GZ": b"", "1.2.840.5": bytes(128) + b"DICM", "notes": bytes(200), "._a.png": b""}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "folder.png").mkdir()
    assert sorted(scan_stem(path) for path in tmp_path.iterdir() if may_be_scan(path)) == ["1.2.840.5", "a", "b"]


def test_reading_loads_no_heavy_library():
    code = "import sys, busnet.transforms.reading; print({'torch', 'pydicom', 'SimpleITK'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("field", ["spacings: {0} {0}\nunits", "space directions: ({0},0) (0,{0})\nspace units"])
@pytest.mark.parametrize(
    ("length", "unit", "mm"), [(0.07, "mm", 0.07), (0.007, "cm", 0.07), (70, "microns", 0.07), (2, "pixel", None)]
)
def test_an_nrrd_files_unit_counts(tmp_path, field, length, unit, mm):
    space = "space dimension: 2\n" * field.startswith("space ")
    header = f"NRRD0005\ntype: uint8\nencoding: raw\ndimension: 2\nsizes: 50 36\n{space}{field.format(length)}"
    (tmp_path / "a.nrrd").write_bytes(f'{header}: "{unit}" "{unit}"\n\n'.encode() + GREY.tobytes())
    assert read_scan(tmp_path / "a.nrrd").mm_per_pixel == (mm and (mm, mm))


@pytest.mark.parametrize("frames", [1, 2])
def test_a_12_bit_colour_tiff_keeps_its_shades(tmp_path, frames):
    colour = np.stack([COLOUR, COLOUR[::-1]])[:frames]
    cv2.imwritemulti(str(tmp_path / "a.tif"), list(colour[..., ::-1].astype(np.uint16) << 4))
    assert np.array_equal(read_scan(tmp_path / "a.tif").pixels, scan_from_array(colour).pixels)
