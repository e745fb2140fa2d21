"""Building and saving DICOM data sets without letting a value reach a warning."""

from __future__ import annotations

import uuid
from typing import Any, BinaryIO

from pydicom import DataElement, Dataset, config, dcmwrite
from pydicom.charset import default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.dataset import FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian

#: Value, coding scheme and meaning.
Code = tuple[str, str, str]

LESION: Code = ("52988006", "SCT", "Lesion")
BREAST: Code = ("76752008", "SCT", "Breast")


def dataset(**values: Any) -> Dataset:
    """A data set from keywords and values; None stands for an empty element.

    Values are not validated: a source's odd identifiers must be copied as they are, and pydicom would quote
    them in its warning.
    """
    elements = {}
    for keyword, value in values.items():
        tag = Tag(keyword)
        elements[tag] = DataElement(tag, dictionary_VR(tag), value, validation_mode=config.IGNORE)
    built = Dataset(elements)  # type: ignore[arg-type]
    # Otherwise pydicom searches each item for ambiguous VRs again at every level of nesting above it.
    built.set_original_encoding(False, True, default_encoding)
    return built


def coded(code: Code) -> list[Dataset]:
    """The value of a code sequence."""
    value, scheme, meaning = code
    return [dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def uid_for(*parts: object) -> str:
    """A UID that is the same whenever `parts` are, or a new one if there are none."""
    return f"2.25.{(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)) if parts else uuid.uuid4()).int}"


def save(instance: Dataset, file: BinaryIO) -> None:
    """Write `instance` as a DICOM file."""
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dcmwrite(file, instance, enforce_file_format=True)
