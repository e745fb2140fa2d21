"""The measurements as a DICOM Structured Report, following template TID 1500."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, BinaryIO

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage

from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.measurement import Caliper, Lesion
from busnet.pipeline.writers.dicom_elements import BREAST, LESION, Code, coded, dataset, save, uid_for
from busnet.pipeline.writers.dicom_source import PRODUCT, Source, product_version

_CONTAINS, _CONTEXT, _MODIFIER = "CONTAINS", "HAS OBS CONTEXT", "HAS CONCEPT MOD"

_LENGTH_AND_AREA_UNITS = {
    "mm": (("mm", "UCUM", "millimeter"), ("mm2", "UCUM", "square millimeter")),
    "px": (("{pixels}", "UCUM", "pixels"), ("{square_pixels}", "UCUM", "square pixels")),
}
_ORIENTATIONS = {"parallel": ("111355", "DCM", "Parallel"), "not parallel": ("111356", "DCM", "Not parallel")}
_SIDES = {"L": ("7771000", "SCT", "Left"), "R": ("24028007", "SCT", "Right")}
#: Coordinates are stored with a 16-bit length, at 8 bytes a point; one is kept for closing the outline.
_MOST_POINTS = 2**16 // 8 - 2


def write_sr(segmentation: Segmentation, file: BinaryIO) -> None:
    """One planar measurement group for each lesion, in the order of the SEG's segments."""
    source = Source(segmentation.scan)
    groups = [_lesion_group(number, lesion, source) for number, lesion in enumerate(segmentation.lesions, start=1)]
    language = ("121049", "DCM", "Language of Content Item and Descendants")
    content = [
        _code(_MODIFIER, language, ("en-US", "RFC5646", "English (United States)")),
        _code(_CONTEXT, ("121005", "DCM", "Observer Type"), ("121007", "DCM", "Device")),
        _item(_CONTEXT, "UIDREF", ("121012", "DCM", "Device Observer UID"), UID=uid_for(PRODUCT, product_version())),
        _item(_CONTEXT, "TEXT", ("121013", "DCM", "Device Observer Name"), TextValue=PRODUCT),
        _code(_MODIFIER, ("121058", "DCM", "Procedure reported"), ("47079000", "SCT", "Ultrasonography of breast")),
        _container(("126010", "DCM", "Imaging Measurements"), groups or [_no_lesion_group(source)]),
    ]
    series = dataset(SeriesInstanceUID=source.series_uid, ReferencedSOPSequence=[source.reference()])
    instance = source.derive(
        SOPClassUID=ComprehensiveSRStorage,
        Modality="SR",
        SeriesNumber=9002,
        SeriesDescription=f"{PRODUCT} lesion measurements (research use only)",
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        CurrentRequestedProcedureEvidenceSequence=[
            dataset(StudyInstanceUID=source.study_uid, ReferencedSeriesSequence=[series])
        ],
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        PreliminaryFlag="PRELIMINARY",
        ValueType="CONTAINER",
        ConceptNameCodeSequence=coded(("126000", "DCM", "Imaging Measurement Report")),
        ContinuityOfContent="SEPARATE",
        ContentTemplateSequence=_template("1500"),
        ContentSequence=content,
    )
    save(instance, file)


def _lesion_group(number: int, lesion: Lesion, source: Source) -> Dataset:
    length, area = _LENGTH_AND_AREA_UNITS[lesion.unit]
    image = _image("SELECTED FROM", source.reference(lesion.largest_frame))

    def polyline(relationship: str, name: Code, points: np.ndarray) -> Dataset:
        return _item(relationship, "SCOORD", name, [image], GraphicType="POLYLINE", GraphicData=points.ravel().tolist())

    def diameter(name: Code, caliper: Caliper) -> Dataset:
        line = polyline("INFERRED FROM", ("121112", "DCM", "Source of Measurement"), caliper.ends)
        return _number(name, caliper.length, length, [line])

    side = (
        [_code(_MODIFIER, ("272741003", "SCT", "Laterality"), _SIDES[source.laterality])] if source.laterality else []
    )
    content = [
        _code(_CONTAINS, ("121071", "DCM", "Finding"), LESION),
        polyline(_CONTAINS, ("111030", "DCM", "Image Region"), _closed_corners(lesion.contour)),
        _code(_MODIFIER, ("363698007", "SCT", "Finding Site"), BREAST, side),
        diameter(("103339001", "SCT", "Long axis"), lesion.longest_diameter),
        diameter(("131189007", "SCT", "Perpendicular Axis"), lesion.perpendicular_diameter),
        _number(("103355008", "SCT", "Width"), lesion.width, length),
        _number(("131197000", "SCT", "Depth"), lesion.depth, length),
        _number(("42798000", "SCT", "Area"), lesion.area, area),
        _number(("DEPTH_TO_WIDTH", "99BUSNET", "Depth to width"), lesion.depth_to_width, ("{ratio}", "UCUM", "ratio")),
        _number(("111012", "DCM", "Certainty of Finding"), 100 * lesion.confidence, ("%", "UCUM", "percent")),
        _code(_CONTAINS, ("111354", "DCM", "Orientation"), _ORIENTATIONS[lesion.orientation]),
    ]
    return _group("1410", f"Lesion {number}", source.tracking_uid(lesion), content)


def _no_lesion_group(source: Source) -> Dataset:
    """The template demands a group. This one counts zero lesions, and does not call the breast normal."""
    count = _number(("246206008", "SCT", "Number of lesions"), 0, ("1", "UCUM", "no units"))
    return _group("1501", "No lesion found", uid_for(), [count, _image(_CONTAINS, source.reference())])


def _closed_corners(contour: np.ndarray) -> np.ndarray:
    """`contour` without the points along its straight stretches, and coarser only if it would not fit."""
    tolerance = 0.0
    while len(corners := cv2.approxPolyDP(contour.astype(np.float32), tolerance, closed=True)) > _MOST_POINTS:
        tolerance += 0.5
    return np.concatenate([corners, corners[:1]])


def _group(template: str, label: str, uid: str, content: list[Dataset]) -> Dataset:
    tracking = [
        _item(_CONTEXT, "TEXT", ("112039", "DCM", "Tracking Identifier"), TextValue=label),
        _item(_CONTEXT, "UIDREF", ("112040", "DCM", "Tracking Unique Identifier"), UID=uid),
    ]
    name = ("125007", "DCM", "Measurement Group")
    return _container(name, tracking + content, ContentTemplateSequence=_template(template))


def _template(identifier: str) -> list[Dataset]:
    return [dataset(MappingResource="DCMR", TemplateIdentifier=identifier)]


def _container(name: Code, children: list[Dataset], **values: Any) -> Dataset:
    return _item(_CONTAINS, "CONTAINER", name, children, ContinuityOfContent="SEPARATE", **values)


def _code(relationship: str, name: Code, value: Code, children: Sequence[Dataset] = ()) -> Dataset:
    return _item(relationship, "CODE", name, children, ConceptCodeSequence=coded(value))


def _number(name: Code, value: float, unit: Code, children: Sequence[Dataset] = ()) -> Dataset:
    measured = dataset(NumericValue=f"{round(value, 3):.12g}", MeasurementUnitsCodeSequence=coded(unit))
    return _item(_CONTAINS, "NUM", name, children, MeasuredValueSequence=[measured])


def _image(relationship: str, reference: Dataset) -> Dataset:
    return _item(relationship, "IMAGE", ("260753009", "SCT", "Source"), ReferencedSOPSequence=[reference])


def _item(relationship: str, kind: str, name: Code, children: Sequence[Dataset] = (), **values: Any) -> Dataset:
    if children:
        values["ContentSequence"] = list(children)
    return dataset(RelationshipType=relationship, ValueType=kind, ConceptNameCodeSequence=coded(name), **values)
