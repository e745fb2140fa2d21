"""A scan's pictures for the report: its tissue as a JPEG, and what is drawn over it as SVG shapes."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from typing import TypedDict

import cv2
import numpy as np

from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.measurement import outlines_of
from busnet.pipeline.measurement.calipers import trace_contour
from busnet.transforms.scan import Outline, Region
from busnet.transforms.screen import without_writing

MOST_FRAMES = 6
_MOST_PIXELS = 360_000
_JPEG_QUALITY = 75
#: A view's longer side in SVG units, so that marks and labels have one size on all scans.
_LONGER_SIDE = 600


class Calipers(TypedDict):
    """Those of the lesion with this `number`, as SVG paths."""

    number: int
    longest: str
    perpendicular: str
    label_at: list[float]


class View(TypedDict):
    """One frame, ready for JSON. Lengths are in SVG units, which are square."""

    frame: int
    width: float
    height: float
    jpeg_base64: str
    outlines: str
    reference: str
    calipers: list[Calipers]
    #: Millimetres, and their length in the view.
    scale_bar: tuple[int, float] | None


def draw_views(segmentation: Segmentation, reference: np.ndarray | None = None) -> list[View]:
    """The frames worth showing: where each lesion is largest, and where the reference is; else the middle one."""
    scan, tissue = segmentation.scan, segmentation.tissue
    if not tissue:
        return []
    frames = [lesion.largest_frame for lesion in segmentation.lesions]
    if reference is not None and max(areas := [np.count_nonzero(mask) for mask in reference]):
        frames.insert(1, int(np.argmax(areas)))
    frames = list(dict.fromkeys(frames))[:MOST_FRAMES] or [len(scan.pixels) // 2]
    return [_view(segmentation, reference, frame) for frame in frames]


def _view(segmentation: Segmentation, reference: np.ndarray | None, frame: int) -> View:
    scan, tissue = segmentation.scan, segmentation.tissue
    origin = min(region.left for region in tissue), min(region.top for region in tissue)
    picture = without_writing(_only_tissue(scan.pixels[frame], tissue, *origin), scan.pixels[frame])
    spacing = scan.mm_per_pixel or tissue[0].mm_per_pixel
    pixel_size = np.array([1, spacing[1] / spacing[0] if spacing else scan.pixel_aspect])
    scale = pixel_size * _LONGER_SIDE / (pixel_size * picture.shape[::-1]).max()
    width, height = (scale * picture.shape[::-1]).round(1).tolist()

    def path_through(points: np.ndarray) -> str:
        return "M" + " ".join(map(str, ((points - origin) * scale).round(1).ravel().tolist()))

    def path_around(contours: Iterable[np.ndarray]) -> str:
        corners = (cv2.approxPolyDP(contour.astype(np.float32), 0.5, closed=True) for contour in contours)
        return "".join(f"{path_through(points.reshape(-1, 2))}Z" for points in corners)

    return View(
        frame=frame,
        width=width,
        height=height,
        jpeg_base64=_as_jpeg(picture),
        outlines=path_around(_contour(outline) for outline in segmentation.outlines if outline.frame == frame),
        reference="" if reference is None else path_around(map(_contour, outlines_of(reference[frame, None]))),
        calipers=[
            Calipers(
                number=number,
                longest=path_through(lesion.longest_diameter.ends),
                perpendicular=path_through(lesion.perpendicular_diameter.ends),
                label_at=((np.subtract(lesion.box[:2], origin) * scale).clip(18).round().tolist()),
            )
            for number, lesion in enumerate(segmentation.lesions, start=1)
            if lesion.largest_frame == frame
        ],
        scale_bar=_scale_bar(scale[0] / scan.mm_per_pixel[0], width) if scan.mm_per_pixel else None,
    )


def _only_tissue(frame: np.ndarray, tissue: Sequence[Region], left: int, top: int) -> np.ndarray:
    """The box round all regions, black wherever there is no tissue: the screen there may name the patient."""
    right, bottom = max(region.right for region in tissue), max(region.bottom for region in tissue)
    picture = np.zeros((bottom - top, right - left), np.uint8)
    for region in tissue:
        place = picture[region.top - top : region.bottom - top, region.left - left : region.right - left]
        np.copyto(place, frame[region.slices], where=True if region.inside is None else region.inside)
    return picture


def _as_jpeg(picture: np.ndarray) -> str:
    if (shrink := (_MOST_PIXELS / picture.size) ** 0.5) < 1:
        size = [max(round(side * shrink), 1) for side in picture.shape[::-1]]
        # Averaging over areas is ten times slower, and shows no difference until pixels would be left out.
        picture = cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR if shrink > 0.5 else cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return base64.b64encode(jpeg.data).decode()


def _contour(outline: Outline) -> np.ndarray:
    return trace_contour(outline.mask) + np.array([outline.left, outline.top])


def _scale_bar(units_per_mm: float, view_width: float) -> tuple[int, float] | None:
    fitting = (mm for mm in (10, 5, 1) if mm * units_per_mm < view_width / 2)
    return next(((mm, round(float(mm * units_per_mm), 1)) for mm in fitting), None)
