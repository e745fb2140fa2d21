"""Open a file by what it holds, and turn every way of failing into a `ScanError` that names the cause."""

from __future__ import annotations

import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from busnet.transforms.reading.limits import Shape, checked_shape
from busnet.transforms.reading.luminance import stack_luminance
from busnet.transforms.reading.names import OTHER_KIND, SIGNATURE_BYTES, VOLUME_SUFFIXES, scan_suffix, starts_like_dicom
from busnet.transforms.reading.pictures import PictureSource, picture_format
from busnet.transforms.reading.source import Source
from busnet.transforms.reading.spacing import with_spacing
from busnet.transforms.scan import Scan, ScanError


def read_scan(path: str | Path) -> Scan:
    """Read a still or a cine. Raises `ScanError`, or `NotAScan` for sound DICOM that is not an ultrasound picture."""
    with open_source(Path(path)) as source:
        return source.scan(Path(path))


def read_shape(path: str | Path) -> Shape:
    """(frames, height, width) as `read_scan` would give them, from the header alone."""
    with open_source(Path(path)) as source:
        return source.shape


def scan_from_array(array: ArrayLike, mm_per_pixel: float | Sequence[float] | None = None) -> Scan:
    """Make a scan of (H, W), (H, W, C), (F, H, W) or (F, H, W, C), where C is grey, RGB or RGBA."""
    values = np.asarray(array)
    frames = values[None] if values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (1, 3, 4)) else values
    if frames.ndim != 3 and (frames.ndim != 4 or frames.shape[3] not in (1, 3, 4)):
        raise ScanError(f"an array of shape {values.shape} is not (H, W), (H, W, 3 or 4), (F, H, W) or (F, H, W, 3)")
    shape = checked_shape(*frames.shape[:3])
    if frames.ndim == 3 and frames.dtype == np.uint8:
        pixels = np.require(frames, requirements=["C", "W"])
    else:
        pixels = stack_luminance(lambda: frames, shape)
    return with_spacing(Scan(pixels), mm_per_pixel)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    kind = "picture"
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ScanError("not a file")
        with path.open("rb") as file:
            start = file.read(SIGNATURE_BYTES)
            file.seek(0)
            if not start:
                raise ScanError("the file is empty")
            if starts_like_dicom(start):
                from busnet.transforms.reading.dicom import DicomSource

                kind = "DICOM"
                yield DicomSource(file)
            elif opener := picture_format(start):
                kind = str(opener.format)
                yield PictureSource(file, opener)
            elif scan_suffix(path) in VOLUME_SUFFIXES:
                from busnet.transforms.reading.volumes import open_volume

                kind = scan_suffix(path)
                with open_volume(path) as volume:
                    yield volume
            else:
                raise ScanError(OTHER_KIND)
    except (ScanError, ImportError):
        raise
    except MemoryError:
        raise ScanError("there is not enough memory to read it") from None
    except Exception as error:
        # Decoders raise errors of every type, and their messages may quote a patient's tags.
        if isinstance(error, OSError) and error.strerror:
            raise ScanError(f"cannot be read: {error.strerror.lower()}") from None
        raise ScanError(
            f"truncated or damaged {kind} file, or a variant that is not read ({type(error).__name__})"
        ) from None
