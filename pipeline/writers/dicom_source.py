"""What a SEG and an SR take from the scan that they describe.

They are built with pydicom. highdicom refuses a cine, a source without a patient ID and the retired ultrasound
classes, and quotes unusual patient names in its warnings.
"""

from __future__ import annotations

import hashlib
import re
from datetime import datetime
from functools import cache
from importlib import metadata
from typing import Any

from pydicom import Dataset
from pydicom.uid import UltrasoundImageStorage, UltrasoundMultiFrameImageStorage

from busnet.pipeline.measurement import Lesion
from busnet.pipeline.writers.dicom_elements import dataset, uid_for
from busnet.transforms.scan import Scan

PRODUCT = "BUS-Net"

_TEXTS = ("PatientName", "PatientID", "ReferringPhysicianName", "StudyID", "AccessionNumber")
_OPTIONAL_TEXTS = ("IssuerOfPatientID", "StudyDescription")
#: Anonymisers leave words in these, which no receiver can read: such a value is left empty.
_PATTERNS = {
    "PatientBirthDate": r"\d{8}",
    "StudyDate": r"\d{8}",
    "StudyTime": r"(\d\d){1,2}|\d{6}(\.\d{1,6})?",
    "PatientSex": r"[MFO]",
}


@cache
def product_version() -> str:
    return metadata.version("busnet")


class Source:
    """A DICOM scan, as the files derived from it refer to it."""

    def __init__(self, scan: Scan) -> None:
        if scan.dicom is None:
            raise ValueError("only a DICOM scan can have a SEG or an SR")
        self._header = scan.dicom
        self.is_cine = len(scan.pixels) > 1
        usual_class = UltrasoundMultiFrameImageStorage if self.is_cine else UltrasoundImageStorage
        self.class_uid = self.code_string("SOPClassUID") or usual_class
        # A file stripped of its UIDs gets stand-ins, the same each time, so that its SEG and SR stay together.
        self.instance_uid = self.code_string("SOPInstanceUID") or uid_for(
            hashlib.sha256(scan.pixels[0].tobytes()).hexdigest(), *(self._text(keyword) for keyword in _TEXTS)
        )
        self.series_uid = self.code_string("SeriesInstanceUID") or uid_for("series", self.instance_uid)
        self.study_uid = self.code_string("StudyInstanceUID") or uid_for("study", self.series_uid)
        side = self.code_string("ImageLaterality") or self.code_string("Laterality")
        self.laterality = side if side in ("L", "R") else None

    def code_string(self, keyword: str) -> str:
        """An element that is ASCII by definition, read raw: pydicom quotes an invalid one in a warning."""
        value = getattr(self._header.get_item(keyword), "value", None) or ""
        return (value.decode("ascii", "replace") if isinstance(value, bytes) else str(value)).strip("\0 ")

    def reference(self, frame: int | None = None, **more: Any) -> Dataset:
        """A sequence item that points at the scan or, in a cine, at one of its frames."""
        if frame is not None and self.is_cine:
            more["ReferencedFrameNumber"] = int(frame) + 1
        return dataset(ReferencedSOPClassUID=self.class_uid, ReferencedSOPInstanceUID=self.instance_uid, **more)

    def tracking_uid(self, lesion: Lesion) -> str:
        """Names a lesion alike in the SEG and the SR, also when they are written by separate runs."""
        return uid_for(self.instance_uid, lesion.largest_frame, hashlib.sha256(lesion.contour.tobytes()).hexdigest())

    def derive(self, **values: Any) -> Dataset:
        """A new instance with `values`, in a series of its own within the scan's study."""
        now = datetime.now()
        return dataset(
            SpecificCharacterSet="ISO_IR 192",
            **{keyword: self._text(keyword) for keyword in _TEXTS},
            **{keyword: text for keyword in _OPTIONAL_TEXTS if (text := self._text(keyword))},
            **{keyword: self._well_formed(keyword) for keyword in _PATTERNS},
            StudyInstanceUID=self.study_uid,
            SeriesInstanceUID=uid_for(),
            SOPInstanceUID=uid_for(),
            InstanceNumber=1,
            ContentDate=f"{now:%Y%m%d}",
            ContentTime=f"{now:%H%M%S}",
            Manufacturer=PRODUCT,
            ManufacturerModelName=PRODUCT,
            DeviceSerialNumber="none",
            SoftwareVersions=product_version(),
            **values,
        )

    def _text(self, keyword: str) -> str:
        element = self._header.data_element(keyword) if keyword in self._header else None
        if element is None or element.is_empty:
            return ""
        return "\\".join(map(str, element.value)) if element.VM > 1 else str(element.value)

    def _well_formed(self, keyword: str) -> str:
        # Old scanners write 1997.04.24 and 14:04:38.
        value = re.sub(":" if keyword.endswith("Time") else "[-./]", "", self.code_string(keyword))
        return value if re.fullmatch(_PATTERNS[keyword], value) else ""
