"""The largest scan that is read. Each reader checks these on the header, before it decodes."""

from __future__ import annotations

from busnet.transforms.scan import ScanError

MAX_SIDE = 16_384
MAX_FRAME_PIXELS = 32_000_000
MAX_FRAMES = 10_000
MAX_PIXELS = 2_000_000_000
#: NIfTI, NRRD and MHA are decoded in one piece, so their colours and depth count too.
MAX_VOLUME_BYTES = 2_500_000_000

#: Frames, height, width.
Shape = tuple[int, int, int]


def checked_shape(frames: int, height: int, width: int) -> Shape:
    if min(frames, height, width) < 1:
        raise ScanError("the picture has no pixels")
    if max(height, width) > MAX_SIDE or height * width > MAX_FRAME_PIXELS:
        raise ScanError(
            f"too large: {width}x{height} pixels, and the limit is {MAX_SIDE:,} a side and {MAX_FRAME_PIXELS:,} a frame"
        )
    if frames > MAX_FRAMES:
        raise ScanError(f"too many frames: the limit is {MAX_FRAMES:,}")
    if frames * height * width > MAX_PIXELS:
        raise ScanError(
            f"too large: {frames:,} frames of {width}x{height} pixels, and the limit is {MAX_PIXELS:,} pixels in all"
        )
    return frames, height, width
