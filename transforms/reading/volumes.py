"""NIfTI, NRRD and MHA, read by SimpleITK: the first axis runs across, the second down, the rest are frames."""

from __future__ import annotations

import gzip
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from busnet.transforms.reading.limits import MAX_VOLUME_BYTES, checked_shape
from busnet.transforms.reading.luminance import stack_luminance
from busnet.transforms.reading.names import scan_suffix
from busnet.transforms.reading.spacing import real_spacing
from busnet.transforms.scan import Scan, ScanError

_IMAGE_IO = {".nii.gz": "NiftiImageIO", ".nii": "NiftiImageIO", ".nrrd": "NrrdImageIO", ".mha": "MetaImageIO"}
_MILLIMETRES = {"mm": 1.0, "millimeter": 1.0, "cm": 10.0, "m": 1e3, "um": 1e-3, "\u00b5m": 1e-3, "micron": 1e-3}


@contextmanager
def open_volume(path: Path) -> Iterator[VolumeSource]:
    """ITK refuses a NIfTI suffix in mixed case, and takes the pixels of ``a.nii`` when asked for ``a.nii.gz``."""
    suffix = scan_suffix(path)
    odd_case = suffix.startswith(".nii") and not path.name.endswith((suffix, suffix.upper()))
    if odd_case or (suffix == ".nii.gz" and path.with_suffix("").exists()):
        with tempfile.TemporaryDirectory() as folder:
            yield VolumeSource(shutil.copyfile(path, Path(folder, "volume" + suffix)))
    else:
        yield VolumeSource(path)


class VolumeSource:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader = reader = sitk.ImageFileReader()
        reader.SetImageIO(_IMAGE_IO[scan_suffix(path)])
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        width, height, *others = reader.GetSize()
        if 1 in (width, height):
            raise ScanError(f"its first two axes are {width}x{height}: they must be the picture's width and height")
        if sum(length > 1 for length in others) > 1:
            raise ScanError("it is a series of volumes, not a still or a cine")
        self.shape = checked_shape(math.prod(others), height, width)
        self._channels = reader.GetNumberOfComponents()
        voxel_bytes = self._channels * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        if math.prod(self.shape) * voxel_bytes > MAX_VOLUME_BYTES:
            raise ScanError(f"too large: the limit for this format is {MAX_VOLUME_BYTES:,} bytes of voxels")

    def scan(self, path: Path) -> Scan:
        if self._channels > 4:
            raise ScanError(f"it has {self._channels} values a pixel, so it is neither grey nor colour")
        voxels = self._voxels()
        if voxels.dtype == np.uint8 and self._channels == 1:
            pixels = voxels[..., 0]
        else:
            pixels = stack_luminance(lambda: voxels, self.shape)
        x, y = self._reader.GetSpacing()[:2]
        unit = _nrrd_unit(self._path) if self._reader.GetImageIO() == "NrrdImageIO" and 1 not in (x, y) else 1.0
        spacing = real_spacing(*(float(f"{length * unit:.7g}") for length in (x, y)))  # NIfTI holds them as float32
        return Scan(pixels, path, spacing, pixel_aspect=y / x, affine=_affine(self._reader))

    def mask_frames(self) -> np.ndarray:
        voxels = self._voxels()
        # Slicer keeps overlapping segments in layers, of which the last is not alpha.
        if self._channels == 1 or not self._reader.HasMetaDataKey("Segment0_ID"):
            return voxels
        return voxels.max(axis=3)

    def _voxels(self) -> np.ndarray:
        if self._reader.GetImageIO() == "NiftiImageIO":
            self._check_nifti_is_whole()
        return np.asarray(_Buffer(self._reader.Execute())).reshape(*self.shape, self._channels)

    def _check_nifti_is_whole(self) -> None:
        """ITK fills what a NIfTI file lacks with zeros."""
        offset, bits = (float(self._reader.GetMetaData(key)) for key in ("vox_offset", "bitpix"))
        with gzip.open(self._path) if scan_suffix(self._path) == ".nii.gz" else self._path.open("rb") as file:
            if file.seek(0, os.SEEK_END) < offset + math.prod(self.shape) * bits / 8:
                raise ScanError("truncated: the NIfTI file ends before its picture does")


def _nrrd_unit(path: Path) -> float:
    """The spacing's unit in millimetres, or NaN for one such as "pixel". ITK takes them all for millimetres."""
    with path.open(encoding="utf-8", errors="replace") as file:
        header = "".join(takewhile(str.strip, file))
    unit = re.search(r'^(?:space )?units: (?:"" )*"([^" ]+)"', header, re.MULTILINE)
    return _MILLIMETRES.get(unit[1].lower().removesuffix("s"), math.nan) if unit else 1.0


def dicom_affine(path: Path) -> np.ndarray:
    """Where ITK places a DICOM file; at its default place if it cannot read it."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return np.diag([-1.0, -1.0, 1.0, 1.0])
    return _affine(reader)


def _affine(reader: sitk.ImageFileReader) -> np.ndarray:
    axes = reader.GetDimension()
    kept = min(axes, 3)
    to_lps = np.eye(4)
    to_lps[:kept, :kept] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:kept, :kept]
    to_lps[:kept, 3] = reader.GetOrigin()[:kept]
    return np.diag([-1.0, -1.0, 1.0, 1.0]) @ to_lps


class _Buffer:
    """Lends an image's memory to NumPy and keeps it alive, which SimpleITK's own view does not."""

    def __init__(self, image: sitk.Image) -> None:
        self._image = image
        interface = sitk.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}
