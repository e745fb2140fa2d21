"""The mask as a DICOM Segmentation: binary, with one segment for each lesion."""

from __future__ import annotations

import io
from typing import Any, BinaryIO

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage

from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.writers.dicom_elements import BREAST, LESION, coded, dataset, save, uid_for
from busnet.pipeline.writers.dicom_source import PRODUCT, Source, product_version
from busnet.transforms.scan import Outline

#: The outlines of each frame of the SEG, by its segment's number and the source's frame.
Planes = dict[tuple[int, int], list[Outline]]


def write_seg(segmentation: Segmentation, file: BinaryIO) -> None:
    """Ultrasound has no frame of reference, so each frame lies pixel for pixel on the source frame that it names."""
    scan, source = segmentation.scan, Source(segmentation.scan)
    _, height, width = scan.pixels.shape
    segments, planes = [], Planes()
    for number, lesion in enumerate(segmentation.lesions, start=1):
        label = f"Lesion {number}"
        segments.append(_segment(number, label, TrackingID=label, TrackingUID=source.tracking_uid(lesion)))
        for outline in lesion.outlines:
            planes.setdefault((number, outline.frame), []).append(outline)
    if not segments:  # The standard demands a segment and a frame.
        segments, planes = [_segment(1, "No lesion found")], {(1, 0): []}

    instance = source.derive(
        SOPClassUID=SegmentationStorage,
        Modality="SEG",
        SeriesNumber=9001,
        SeriesDescription=f"{PRODUCT} lesion outlines (research use only)",
        ReferencedSeriesSequence=[
            dataset(SeriesInstanceUID=source.series_uid, ReferencedInstanceSequence=[source.reference()])
        ],
        ImageType=["DERIVED", "PRIMARY"],
        PatientOrientation=None,
        LossyImageCompression="01" if source.code_string("LossyImageCompression") == "01" else "00",
        ContentLabel="LESIONS",
        ContentDescription=None,
        ContentCreatorName=None,
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=segments,
        **_dimensions(source),
        # No pixel spacing: without a slice thickness and an orientation, it stops highdicom and ITK from reading.
        SharedFunctionalGroupsSequence=[dataset()],
        PerFrameFunctionalGroupsSequence=_describe_planes(planes, source),
        NumberOfFrames=len(planes),
        Rows=height,
        Columns=width,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
    )
    instance.add_new("PixelData", "OB", _pack_bits(planes, height, width))
    save(instance, file)


def _segment(number: int, label: str, **tracking: str) -> Dataset:
    algorithm = dataset(
        AlgorithmFamilyCodeSequence=coded(("123110", "DCM", "Artificial Intelligence")),
        AlgorithmName=PRODUCT,
        AlgorithmVersion=product_version(),
    )
    return dataset(
        SegmentNumber=number,
        SegmentLabel=label,
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=PRODUCT,
        SegmentationAlgorithmIdentificationSequence=[algorithm],
        SegmentedPropertyCategoryCodeSequence=coded(("49755003", "SCT", "Morphologically Abnormal Structure")),
        SegmentedPropertyTypeCodeSequence=coded(LESION),
        AnatomicRegionSequence=coded(BREAST),
        **tracking,
    )


def _dimensions(source: Source) -> dict[str, Any]:
    """Frames are ordered by segment and, in a cine, by time."""
    uid = uid_for()
    axes = {"ReferencedSegmentNumber": "SegmentIdentificationSequence"}
    if source.is_cine:
        axes["TemporalPositionIndex"] = "FrameContentSequence"
    return {
        "DimensionOrganizationSequence": [dataset(DimensionOrganizationUID=uid)],
        "DimensionIndexSequence": [
            dataset(DimensionOrganizationUID=uid, DimensionIndexPointer=Tag(index), FunctionalGroupPointer=Tag(group))
            for index, group in axes.items()
        ],
    }


def _describe_planes(planes: Planes, source: Source) -> list[Dataset]:
    derivation = coded(("113076", "DCM", "Segmentation"))
    purpose = coded(("121322", "DCM", "Source image for image processing operation"))
    times = {frame: rank for rank, frame in enumerate(sorted({frame for _, frame in planes}), start=1)}
    groups = []
    for number, frame in planes:
        image = source.reference(frame, SpatialLocationsPreserved="YES", PurposeOfReferenceCodeSequence=purpose)
        if source.is_cine:
            content = dataset(DimensionIndexValues=[number, times[frame]], TemporalPositionIndex=times[frame])
        else:
            content = dataset(DimensionIndexValues=number)
        groups.append(
            dataset(
                DerivationImageSequence=[dataset(SourceImageSequence=[image], DerivationCodeSequence=derivation)],
                FrameContentSequence=[content],
                SegmentIdentificationSequence=[dataset(ReferencedSegmentNumber=number)],
            )
        )
    return groups


def _pack_bits(planes: Planes, height: int, width: int) -> io.BytesIO:
    """One bit a pixel. Frames follow each other with no padding, so one may start in the middle of a byte."""
    stream = io.BytesIO(bytes(-(-len(planes) * height * width // 16) * 2))  # pydicom would copy bytes twice
    packed = np.frombuffer(stream.getbuffer(), np.uint8)
    for index, outlines in enumerate(planes.values()):
        for outline in outlines:
            start, lead = divmod((index * height + outline.top) * width, 8)
            bits = np.zeros(lead + len(outline.mask) * width, bool)
            bits[lead:].reshape(-1, width)[:, outline.slices[1]] = outline.mask
            rows = np.packbits(bits, bitorder="little")
            packed[start : start + len(rows)] |= rows
    return stream
