"""The frames of a DICOM file's pixel data, one at a time, so that a long cine is never held in colour.

A frame comes out as stored values (grey or palette), as the Y of YBR, or as RGB.
"""

from __future__ import annotations

import io
import struct
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from typing import BinaryIO

import cv2
import numpy as np
import pydicom
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from busnet.transforms.reading.limits import Shape
from busnet.transforms.scan import ScanError

_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_JPEG_END = b"\xff\xd9"
_FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_STILL_CODECS = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
#: pydicom would try GDCM first, which can end the process on a damaged stream.
_PLUGINS = {
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys((uid.JPEG2000, uid.JPEG2000Lossless), "pillow"),
}
_PHOTOMETRICS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_FRAMES_AHEAD = 8
_TRUNCATED = "truncated: the DICOM file ends before its picture does"


def stored_frames(
    file: BinaryIO, length: int, header: Dataset, shape: Shape, *, swapped_words: bool = False
) -> Iterator[np.ndarray]:
    """Read on from the start of the pixel data's value, of `length` bytes."""
    syntax, photometric = header.file_meta.TransferSyntaxUID, header.PhotometricInterpretation
    partial = photometric == "YBR_PARTIAL_422"
    if length != _UNDEFINED_LENGTH:
        frames = _native_frames(file, length, header, shape, swapped_words)
    elif syntax == uid.RLELossless:
        frames = (_decode_rle(fragment, header) for fragment in _fragments(file))
    elif syntax == uid.JPEGBaseline8Bit and shape[0] > 1:
        frames = _decoded_ahead(islice(_jpeg_streams(file, shape[0]), shape[0]), header)
    elif syntax in _STILL_CODECS:
        frames = (_decode_jpeg(stream, header) for stream in _jpeg_streams(file, shape[0]))
    else:
        name = syntax.name if syntax.type else "a private transfer syntax"
        raise ScanError(f"unsupported DICOM compression ({name}): export it uncompressed or as JPEG")
    if photometric not in _PHOTOMETRICS and not partial:
        raise ScanError("unsupported DICOM colours: not monochrome, palette, RGB or YBR")
    for frame in frames:
        if frame.ndim == 3 and photometric.startswith(("YBR_FULL", "YBR_PARTIAL")):
            frame = frame[..., 0]
        yield ((frame - 16.0) * (255 / 219)).round().clip(0, 255).astype(np.uint8) if partial else frame


def _read_exactly(file: BinaryIO, count: int) -> bytes:
    data = file.read(count)
    if len(data) < count:
        raise ScanError(_TRUNCATED)
    return data


def _as_values(data: bytes | np.ndarray, header: Dataset, order: str) -> np.ndarray:
    if header.BitsAllocated not in (8, 16, 32):
        raise ScanError(f"unsupported DICOM depth: {int(header.BitsAllocated)} bits a value")
    values = np.frombuffer(
        data, f"{order}{'i' if header.get('PixelRepresentation') else 'u'}{header.BitsAllocated // 8}"
    )
    unused = header.BitsAllocated - (header.get("BitsStored") or header.BitsAllocated)
    return values << unused >> unused if unused > 0 else values  # the spare bits may hold an overlay


def _native_frames(file: BinaryIO, length: int, header: Dataset, shape: Shape, swapped: bool) -> Iterator[np.ndarray]:
    count, height, width = shape
    samples = header.get("SamplesPerPixel") or 1
    channel_bytes = height * width * header.BitsAllocated // 8
    # Some converters expand 4:2:2 and keep its name.
    subsampled = header.PhotometricInterpretation.endswith("_422") and length < 3 * count * channel_bytes
    size = channel_bytes * (2 if subsampled else samples)
    if length < count * size:
        raise ScanError("damaged: the DICOM pixel data is shorter than its header says")
    order = ">" if header.file_meta.TransferSyntaxUID == uid.ExplicitVRBigEndian else "<"
    first = file.tell()
    for start in range(0, count * size, size):
        if swapped and header.BitsAllocated == 8:  # bytes in big-endian words, which frames may straddle
            file.seek(first + start - start % 2)
            words = np.frombuffer(_read_exactly(file, size + size % 2), np.uint16)
            values = _as_values(words.byteswap().tobytes()[start % 2 :][:size], header, order)
        else:
            file.seek(first + start)
            values = _as_values(_read_exactly(file, size), header, order)
        if subsampled:  # Y Y Cb Cr
            yield (
                np.ascontiguousarray(values.view(f"u{2 * values.itemsize}")[::2]).view(values.dtype).reshape(shape[1:])
            )
        elif samples == 1:
            yield values.reshape(height, width)
        elif header.get("PlanarConfiguration"):
            yield np.dstack(tuple(values.reshape(samples, height, width)))
        else:
            yield values.reshape(height, width, samples)


def _fragments(file: BinaryIO) -> Iterator[bytes]:
    """The items after the offset table, which is often empty or wrong and so is not used."""
    position, is_table = file.tell(), True
    while True:
        file.seek(position)  # another pass over the frames may have moved it
        tag, length = struct.unpack("<4sL", _read_exactly(file, 8))
        if tag == _END_OF_ITEMS:
            return
        if tag != _ITEM:
            raise ScanError("damaged: the DICOM pixel data is not a list of fragments")
        data = _read_exactly(file, length)
        position += 8 + length
        if not is_table:
            yield data
        is_table = False


def _jpeg_streams(file: BinaryIO, count: int) -> Iterator[bytes]:
    """Join the fragments of each frame."""
    parts: list[bytes] = []
    for fragment in _fragments(file):
        if parts and count > 1 and fragment.startswith(_FRAME_STARTS):
            yield b"".join(parts)
            parts = []
        parts.append(fragment)
    if parts:
        yield b"".join(parts)


def _decoded_ahead(streams: Iterator[bytes], header: Dataset) -> Iterator[np.ndarray]:
    """Most cines are baseline JPEG, whose decoder is safe on several threads."""
    with ThreadPoolExecutor(min(cv2.getNumThreads(), _FRAMES_AHEAD)) as pool:
        decoding = (pool.submit(_decode_jpeg, stream, header) for stream in streams)
        ahead = deque(islice(decoding, _FRAMES_AHEAD))
        while ahead:
            yield ahead.popleft().result()
            ahead.extend(islice(decoding, 1))


def _decode_rle(fragment: bytes, header: Dataset) -> np.ndarray:
    """Each segment is one byte plane in PackBits, which Pillow unpacks many times faster than pydicom."""
    count, *offsets = struct.unpack_from("<16L", fragment)
    planes = [
        np.asarray(Image.frombytes("L", (header.Rows * header.Columns, 1), fragment[start:end], "packbits", "L"))
        for start, end in pairwise([*offsets[:count], len(fragment)])
    ]
    frame = _as_values(np.stack(planes, axis=2), header, ">").reshape(header.Rows, header.Columns, -1)
    return frame[..., 0] if frame.shape[2] == 1 else frame


def _decode_jpeg(stream: bytes, header: Dataset) -> np.ndarray:
    if stream.rfind(_JPEG_END) < 0:  # decoders make up what is missing
        raise ScanError("truncated: a compressed frame ends before its picture does")
    syntax = header.file_meta.TransferSyntaxUID
    if syntax not in uid.JPEGTransferSyntaxes or header.BitsAllocated != 8:
        return _decode_with_pydicom(stream, header)
    if syntax not in _LOSSY_JPEG:
        return _decode_lossless_jpeg(stream, header)
    if header.PhotometricInterpretation == "RGB" and _is_unmarked_and_full_size(stream):
        stream = stream[:2] + _ADOBE_RGB_MARKER + stream[2:]  # or libjpeg would take it for YCbCr
    frame = cv2.imdecode(np.frombuffer(stream, np.uint8), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION)
    if frame is None:
        raise ScanError("damaged: a JPEG frame cannot be decoded")
    return frame


def _decode_lossless_jpeg(stream: bytes, header: Dataset) -> np.ndarray:
    """Pillow reads the usual kinds. GDCM, behind pydicom, reads all, but can end the process on a damaged one."""
    jpeg = JpegImageFile(io.BytesIO(stream))
    if jpeg.mode == "L" or jpeg.info.get("adobe_transform", "jfif" in jpeg.info) == 0:
        return np.asarray(jpeg)
    return _decode_with_pydicom(stream, header)


def _is_unmarked_and_full_size(stream: bytes) -> bool:
    """Many files say RGB of a stream that is plainly YCbCr, by its own marker or by its subsampling."""
    jpeg = JpegImageFile(io.BytesIO(stream))
    return not {"jfif", "adobe"} & jpeg.info.keys() and all(layer[1:3] == (1, 1) for layer in jpeg.layer)


def _decode_with_pydicom(stream: bytes, header: Dataset) -> np.ndarray:
    still = Dataset()
    still.file_meta = FileMetaDataset()
    still.file_meta.TransferSyntaxUID = header.file_meta.TransferSyntaxUID
    for name in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
        setattr(still, name, header.get(name))
    still.SamplesPerPixel = header.get("SamplesPerPixel") or 1
    still.BitsStored = header.get("BitsStored") or header.BitsAllocated
    still.HighBit = still.BitsStored - 1
    still.PixelRepresentation = header.get("PixelRepresentation") or 0
    still.PlanarConfiguration = 0
    still.add_new("PixelData", "OB", encapsulate([stream]))
    still["PixelData"].is_undefined_length = True
    if pydicom.__version__.startswith("2."):
        still.is_little_endian, still.is_implicit_VR = True, False
    else:
        # Raw leaves YBR as it is, as pydicom 2 does.
        still.pixel_array_options(raw=True, decoding_plugin=_PLUGINS.get(still.file_meta.TransferSyntaxUID, ""))
    try:
        return still.pixel_array
    except (RuntimeError, NotImplementedError):
        name = header.file_meta.TransferSyntaxUID.name
        raise ScanError(f"a frame is damaged, or no installed decoder reads it ({name})") from None
