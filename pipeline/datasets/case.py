"""One outlined scan, and what can be wrong with one."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Literal

Split = Literal["train", "val", "test"]

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
DIAGNOSES = ("benign", "malignant", "normal")


class DatasetError(ValueError):
    """A data set or a table cannot be used. The message says why, and what was expected."""


@dataclass(frozen=True)
class Case:
    """A scan with its reference outlines."""

    image: Path
    #: Their union is the reference. Empty only for a scan that is declared normal.
    masks: tuple[Path, ...]
    source: str
    #: Unique within `source` only. Where no patient is known, the scan's own name.
    patient: str
    split: Split | None = None
    diagnosis: str | None = None
    #: (x, y)
    mm_per_pixel: tuple[float, float] | None = None
    has_lesion: bool = False
    #: Unique across sources: a patient, merged with those who share a near-duplicate scan. Split and resample by it.
    group: str = ""

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.patient_key)

    @property
    def patient_key(self) -> str:
        """The patient across sources. 'P 1' and 'p 1' are a slip of typing far more often than two people."""
        return " ".join(f"{self.source}/{self.patient}".casefold().split())

    def as_item(self) -> dict[str, Any]:
        """The dictionary that the MONAI transforms start from."""
        return {"image": str(self.image), "label": [str(m) for m in self.masks], "mm_per_pixel": self.mm_per_pixel}


class Kind(Enum):
    """Kinds of problem, the gravest first: a heading, and whether the user has something to put right."""

    UNREADABLE = "Files that cannot be read (left out)", True
    MISFIT = "Masks that do not fit their scan (left out)", True
    NO_MASK = "Scans without a mask (left out; a normal scan needs an empty mask or the diagnosis 'normal')", True
    NO_SCAN = "Masks without a scan (left out)", True
    BAD_ENTRY = "Entries that cannot be used (left out)", True
    LEAK = "Scans that share a patient or a picture with a validation or test scan (left out)", True
    VAL_IN_TEST = "Validation scans that share a patient or a picture with a test scan (kept)", True
    CONTRADICTION = "Diagnoses that contradict the mask (kept; the mask counts)", False
    NOT_OUTLINED = "Scans not outlined yet (left out)", False
    DUPLICATE = "Near-duplicate scans (kept in one split)", False
    NOTE = "Notes", False

    def __init__(self, heading: str, is_fault: bool) -> None:
        self.heading = heading
        self.is_fault = is_fault


@dataclass(frozen=True)
class Problem:
    kind: Kind
    path: Path
    detail: str = ""
    #: Files that `detail` ends by naming, such as the other copies of a near-duplicate.
    others: tuple[Path, ...] = ()


@dataclass
class Listing:
    """What the names and tables of one data set promise, before any picture is opened."""

    layout: str
    root: Path
    #: Where the patients come from, in words; None when every scan has to count as its own patient.
    patients_from: str | None = None
    cases: list[Case] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
