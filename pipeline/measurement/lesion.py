"""A lesion and its measurements."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from busnet.pipeline.measurement.calipers import Caliper, longest_diameter, longest_perpendicular, trace_contour
from busnet.pipeline.measurement.linking import link_across_frames
from busnet.transforms.scan import Outline


@dataclass(frozen=True, eq=False)
class Lesion:
    """One lesion, measured on the frame where it is largest.

    Sizes are in `unit`. Positions are (x, y) in pixels, where (0, 0) is the top-left *corner* of the picture
    and (0.5, 0.5) the centre of its first pixel, as in SVG and DICOM. Frames count from 0.
    """

    #: The highest of its frames.
    confidence: float
    #: Left, top, right, bottom; right and bottom are exclusive.
    box: tuple[int, int, int, int]
    #: "px" means the width of a pixel, so that shapes stay true where pixels are not square.
    unit: Literal["mm", "px"]
    width: float
    depth: float
    longest_diameter: Caliper
    perpendicular_diameter: Caliper
    area: float
    largest_frame: int
    #: (points, 2), the outer edge on the largest frame. The last point joins the first.
    contour: np.ndarray = field(repr=False)
    #: On every frame, in frame order.
    outlines: tuple[Outline, ...] = field(repr=False)

    @property
    def frames(self) -> list[int]:
        """The frames on which it is outlined."""
        return sorted({outline.frame for outline in self.outlines})

    @property
    def depth_to_width(self) -> float:
        return self.depth / self.width

    @property
    def orientation(self) -> Literal["parallel", "not parallel"]:
        """Parallel to the skin when wider than deep. As in BI-RADS, a round lesion is not parallel."""
        return "parallel" if round(self.depth_to_width, 9) < 1 else "not parallel"

    def as_record(self) -> dict[str, Any]:
        """Plain values for JSON. Each size has a key for either unit, and the one that does not apply is None."""
        sizes = {
            "width_{}": self.width,
            "depth_{}": self.depth,
            "longest_diameter_{}": self.longest_diameter.length,
            "perpendicular_diameter_{}": self.perpendicular_diameter.length,
            "area_{}2": self.area,
        }
        return {
            "confidence": round(self.confidence, 3),
            "unit": self.unit,
            **{
                key.format(unit): round(size, 2) if unit == self.unit else None
                for unit in ("mm", "px")
                for key, size in sizes.items()
            },
            "depth_to_width": round(self.depth_to_width, 3),
            "orientation": self.orientation,
            "box_px": dict(zip(("left", "top", "right", "bottom"), self.box, strict=True)),
            "longest_caliper_px": self.longest_diameter.ends.round(2).tolist(),
            "perpendicular_caliper_px": self.perpendicular_diameter.ends.round(2).tolist(),
            "largest_frame": self.largest_frame,
            "first_frame": int(self.outlines[0].frame),
            "last_frame": int(self.outlines[-1].frame),
            "frame_count": len(self.frames),
        }


def measure_lesions(outlines: Iterable[Outline], pixel_aspect: float = 1.0) -> list[Lesion]:
    """Link outlines across frames into lesions and measure each; most confident first, then largest.

    `pixel_aspect` is a pixel's height over its width. It serves only outlines without millimetres.
    """
    lesions = [_measure(track, pixel_aspect) for track in link_across_frames(outlines)]
    return sorted(lesions, key=lambda lesion: (-lesion.confidence, -lesion.area))


def _measure(track: list[Outline], pixel_aspect: float) -> Lesion:
    largest = max(track, key=lambda outline: np.count_nonzero(outline.mask))
    pixel_size = np.array(largest.mm_per_pixel or (1.0, pixel_aspect), float)
    rows, columns = largest.slices
    contour = trace_contour(largest.mask) + np.array([largest.left, largest.top])
    longest = longest_diameter(contour, pixel_size)
    return Lesion(
        confidence=float(max(outline.confidence for outline in track)),
        box=(int(columns.start), int(rows.start), int(columns.stop), int(rows.stop)),
        unit="mm" if largest.mm_per_pixel else "px",
        width=float(largest.mask.shape[1] * pixel_size[0]),
        depth=float(largest.mask.shape[0] * pixel_size[1]),
        longest_diameter=longest,
        perpendicular_diameter=longest_perpendicular(contour, pixel_size, longest),
        area=float(np.count_nonzero(largest.mask) * pixel_size.prod()),
        largest_frame=int(largest.frame),
        contour=contour,
        outlines=tuple(track),
    )
