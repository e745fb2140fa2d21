"""Ultrasound DICOM, on pydicom 2.4 and 3.

Tags are only ever read by name: real files hold private ones that raise, and pydicom quotes bad values in warnings.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import Dataset, uid

from busnet.transforms.reading.dicom_frames import stored_frames
from busnet.transforms.reading.dicom_geometry import calibration, itk_affine
from busnet.transforms.reading.limits import checked_shape
from busnet.transforms.reading.luminance import stack_luminance
from busnet.transforms.scan import NotAScan, Scan, ScanError
from busnet.transforms.screen import speckle_outlines

_PIXEL_DATA_TAG = (0x7FE0, 0x0010)


class DicomSource:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._header = header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        self._header_end = file.tell()
        _check_is_ultrasound(header)
        if not all(header.get(name) for name in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation")):
            raise ScanError("truncated or damaged: the DICOM header describes no picture")
        if not header.file_meta.get("TransferSyntaxUID"):
            explicit = file.read(6)[4:] in (b"OB", b"OW")  # the pixel data's own VR
            header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if explicit else uid.ImplicitVRLittleEndian
        self.shape = checked_shape(int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns)

    def scan(self, path: Path) -> Scan:
        header = self._header
        bits = header.get("BitsStored") or header.BitsAllocated
        if header.PhotometricInterpretation == "PALETTE COLOR":
            greys = _palette_greys(header)
            pixels = stack_luminance(lambda: (greys.take(frame, mode="clip") for frame in self._frames()), self.shape)
        else:
            pixels = stack_luminance(self._frames, self.shape, bits)
        if header.PhotometricInterpretation == "MONOCHROME1":
            np.invert(pixels, out=pixels)
        # Converters and frame grabbers write OT, "other", but so do programs that file a page of text.
        if (
            str(header.get("Modality")).upper() == "OT"
            and not _is_ultrasound_class(header)
            and not _has_speckle(pixels)
        ):
            raise NotAScan("not an ultrasound picture: its DICOM modality is OT, and it shows no speckle")
        regions, spacing, aspect = calibration(header)
        return Scan(pixels, path, spacing, aspect, regions, itk_affine(header, path), header)

    def mask_frames(self) -> Iterator[np.ndarray]:
        return self._frames()

    def _frames(self) -> Iterator[np.ndarray]:
        file, syntax = self._file, self._header.file_meta.TransferSyntaxUID
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            file.seek(0)
            data = pydicom.dcmread(file).PixelData
            return stored_frames(io.BytesIO(data), len(data), self._header, self.shape)
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        file.seek(self._header_end)
        element = file.read(8)
        if len(element) < 8 or struct.unpack(order + "HH", element[:4]) != _PIXEL_DATA_TAG:
            raise ScanError("truncated or damaged: the DICOM file has no pixel data")
        vr = element[4:6]
        (length,) = struct.unpack(order + "L", file.read(4) if vr in (b"OB", b"OW", b"UN") else element[4:])
        return stored_frames(file, length, self._header, self.shape, swapped_words=order == ">" and vr == b"OW")


def _sop_class(header: Dataset) -> uid.UID:
    return uid.UID(str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or ""))


def _is_ultrasound_class(header: Dataset) -> bool:
    return any(word in _sop_class(header).name for word in ("Ultrasound", "US Volume"))


def _has_speckle(pixels: np.ndarray) -> bool:
    return any(map(speckle_outlines, pixels[:: -(-len(pixels) // 8)]))


def _check_is_ultrasound(header: Dataset) -> None:
    if _is_ultrasound_class(header):
        return
    sop_class = _sop_class(header)
    kind = sop_class.name if sop_class.type == "SOP Class" else ""
    if sop_class == uid.MediaStorageDirectoryStorage:
        raise NotAScan("a DICOMDIR index, not a picture")
    if kind and "Secondary Capture" not in kind:
        raise NotAScan(f"not an ultrasound picture: DICOM {kind}")
    modality = str(header.get("Modality") or "").upper()
    if modality == "OT" and header.get("ConversionType") == "SD":
        raise NotAScan("not an ultrasound picture: a scanned document")
    if modality not in ("US", "OT", "U", ""):  # "U" is a file cut inside this tag
        named = modality if modality.isalnum() and len(modality) <= 3 else "not US"
        raise NotAScan(f"not an ultrasound picture: its DICOM modality is {named}")
    if modality in ("US", "OT") and sop_class.is_private and "Rows" not in header:
        raise NotAScan("a manufacturer's own DICOM object, with no picture")


def _palette_greys(header: Dataset) -> np.ndarray:
    """The luminance of each stored value."""
    entries, first, _ = header.RedPaletteColorLookupTableDescriptor
    entries = entries or 2**16
    if "RedPaletteColorLookupTableData" in header:
        # pydicom reads these in the machine's byte order, whatever the file's.
        word = ">u2" if header.file_meta.TransferSyntaxUID == uid.ExplicitVRBigEndian else "<u2"
        tables = [header[f"{colour}PaletteColorLookupTableData"].value for colour in ("Red", "Green", "Blue")]
        colours = np.stack([np.frombuffer(t, word if len(t) >= 2 * entries else "u1")[:entries] for t in tables], 1)
    else:
        if pydicom.__version__.startswith("2."):
            from pydicom.pixel_data_handlers.util import apply_color_lut
        else:
            from pydicom.pixels import apply_color_lut
        colours = apply_color_lut(np.arange(first, first + entries), header)
    greys = stack_luminance(lambda: [colours[None]], (1, 1, len(colours))).ravel()
    return np.pad(greys, (first, 0), mode="edge")
