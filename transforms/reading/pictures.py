"""PNG, JPEG, BMP and TIFF. Pillow reads the headers; OpenCV, which is faster, decodes PNG and JPEG."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, ImageFile, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from busnet.transforms.reading.limits import MAX_FRAMES, checked_shape
from busnet.transforms.reading.luminance import stack_luminance
from busnet.transforms.scan import Scan, ScanError

# Not Image.open, which tries every format and has a size limit and warning of its own.
_FORMATS: dict[tuple[bytes, ...], type[ImageFile.ImageFile]] = {
    (b"\xff\xd8\xff",): JpegImagePlugin.JpegImageFile,
    (b"\x89PNG",): PngImagePlugin.PngImageFile,
    (b"BM",): BmpImagePlugin.BmpImageFile,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): TiffImagePlugin.TiffImageFile,
}

#: EXIF orientation: whether to reverse the stored columns, reverse the stored rows, and then transpose.
_TURNS = {
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


def picture_format(start: bytes) -> type[ImageFile.ImageFile] | None:
    return next((opener for signatures, opener in _FORMATS.items() if start.startswith(signatures)), None)


class PictureSource:
    def __init__(self, file: BinaryIO, opener: type[ImageFile.ImageFile]) -> None:
        self._file = file
        self._image = image = opener(file)
        self._header_end = file.tell()
        self._pages = (
            _tiff_pages(image, file)
            if isinstance(image, TiffImagePlugin.TiffImageFile)
            else range(getattr(image, "n_frames", 1))
        )
        # Pillow turns a TIFF upright itself.
        orientation = 1 if image.format == "TIFF" else _exif_orientation(image)
        self._turn = _TURNS.get(orientation, (False, False, False))
        width, height = image.size[::-1] if self._turn[2] else image.size
        self.shape = checked_shape(len(self._pages), height, width)

    def scan(self, path: Path) -> Scan:
        affine = self._affine()
        return Scan(stack_luminance(lambda: self._frames(colour=False), self.shape), path, affine=affine)

    def mask_frames(self) -> Iterator[np.ndarray]:
        return self._frames(colour=True)

    def _frames(self, colour: bool) -> Iterator[np.ndarray]:
        reverse_columns, reverse_rows, transpose = self._turn
        for page in self._pages:
            if self._image.format in ("JPEG", "PNG") and len(self._pages) == 1:
                frame = self._decode_with_opencv(colour)
            elif self._is_deep_colour_tiff():
                frame = self._decode_deep_tiff(page)
            else:
                frame = self._decode_with_pillow(page)
            frame = frame[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1]
            yield frame.swapaxes(0, 1) if transpose else frame

    def _decode_with_opencv(self, colour: bool) -> np.ndarray:
        self._file.seek(0)
        data = self._file.read()
        is_jpeg = self._image.format == "JPEG"
        # libjpeg would fill the missing part with grey.
        if data.rfind(b"\xff\xd9" if is_jpeg else b"IEND", self._header_end) < 0:
            raise ScanError(f"truncated: the {self._image.format} file ends before its picture does")
        # A JPEG stores luminance, so its colours need not be decoded.
        flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION if is_jpeg and not colour else cv2.IMREAD_UNCHANGED
        frame = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if frame is None:
            raise ScanError(f"damaged: the {self._image.format} picture cannot be decoded")
        if frame.ndim == 3:
            cv2.cvtColor(frame, cv2.COLOR_BGR2RGB if frame.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, dst=frame)
        return frame

    def _is_deep_colour_tiff(self) -> bool:
        image = self._image
        is_colour_tiff = image.format == "TIFF" and image.mode in ("RGB", "RGBA")
        return is_colour_tiff and np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)) > 8

    def _decode_deep_tiff(self, page: int) -> np.ndarray:
        """Pillow keeps only the high byte of each colour, which leaves 16 shades of a 12-bit scan."""
        done, frames = cv2.imdecodemulti(np.memmap(self._file, mode="r"), cv2.IMREAD_UNCHANGED, range=(page, page + 1))
        if not done:
            raise ScanError("truncated or damaged: the TIFF picture cannot be decoded")
        return frames[0][..., 2::-1]

    def _decode_with_pillow(self, page: int) -> np.ndarray:
        image = self._image
        image.seek(page)
        as_stored = image.mode in ("1", "L", "LA", "RGB", "RGBA", "F") or image.mode.startswith("I")
        return np.asarray(image if as_stored else image.convert("RGB"))

    def _affine(self) -> np.ndarray:
        """ITK ignores EXIF, and takes the print resolution of a JPEG or TIFF for its spacing."""
        to_stored = np.eye(4)
        for axis in (0, 1):
            if self._turn[axis]:
                to_stored[axis, axis], to_stored[axis, 3] = -1, self._image.size[axis] - 1
        if self._turn[2]:
            to_stored = to_stored[:, [1, 0, 2, 3]]
        x, y = _print_spacing(self._image)
        return np.diag([-x, -y, 1.0, 1.0]) @ to_stored


def _exif_orientation(image: Image.Image) -> int:
    if "exif" not in image.info:  # a PNG's getexif would decode the picture to look behind it
        return 1
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _tiff_pages(image: TiffImagePlugin.TiffImageFile, file: BinaryIO) -> list[int]:
    """The pages that are frames, and not thumbnails."""
    pages, size = [0], image.size
    for page in range(1, MAX_FRAMES + 1):
        try:
            image.seek(page)
        except EOFError:
            break
        if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1:
            if image.size != size:
                raise ScanError("the pages of the TIFF file differ in size, so they are not one cine")
            pages.append(page)
    # Pillow takes a page whose directory is cut short for the last one.
    directory = image.tag_v2
    file.seek(2)
    count_bytes, entry_bytes, link_bytes = (8, 20, 8) if b"+" in file.read(2) else (2, 12, 4)
    file.seek(directory.offset or 0)
    entries = int.from_bytes(file.read(count_bytes), "little" if directory.prefix == b"II" else "big")
    if file.tell() + entries * entry_bytes + link_bytes > file.seek(0, os.SEEK_END):
        raise ScanError("truncated: the TIFF file ends inside a page's directory")
    image.seek(0)
    return pages


def _print_spacing(image: Image.Image) -> tuple[float, float]:
    if image.format == "TIFF":
        tags, names = image.getexif(), ExifTags.Base
        unit = {2: 25.4, 3: 10.0}.get(tags.get(names.ResolutionUnit, 2))
        dots = tags.get(names.XResolution, 0), tags.get(names.YResolution, 0)
    else:
        unit = {1: 25.4, 2: 10.0}.get(image.info.get("jfif_unit", 0))
        dots = image.info.get("jfif_density", (0, 0))
    return (unit / float(dots[0]), unit / float(dots[1])) if unit and dots[0] > 0 and dots[1] > 0 else (1.0, 1.0)
