"""Which scans must stay together, and what to do when given splits part them."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from busnet.pipeline.datasets.case import Case, Kind, Problem
from busnet.pipeline.datasets.inspection import Inspected
from busnet.transforms.reading import scan_stem


def merge_repeats(cases: Iterable[Case]) -> list[Case]:
    """One case for a scan that is listed several times in one split, as in a table with a row for each lesion."""
    merged: dict[tuple[Path, str | None], Case] = {}
    for case in cases:
        first = merged.setdefault((case.image, case.split), case)
        if first is not case:
            merged[case.image, case.split] = replace(
                first,
                masks=tuple(dict.fromkeys(first.masks + case.masks)),
                patient=first.patient or case.patient,
                diagnosis=case.diagnosis if case.diagnosis == "malignant" else first.diagnosis or case.diagnosis,
                mm_per_pixel=first.mm_per_pixel or case.mm_per_pixel,
            )
    return list(merged.values())


def name_patients(inspected: Sequence[Inspected]) -> tuple[list[Case], Counter[str]]:
    """Fill in the patients that no table or name gives, and count by source the scans whose patient stays unknown.

    A DICOM patient is named after their first scan, so that the tag is never repeated.
    """
    by_source = defaultdict(list)
    for item in sorted(inspected, key=lambda item: item.case.image):
        if not item.case.patient:
            by_source[item.case.source].append(item)
    names = {}
    unknown: Counter[str] = Counter()
    for source, items in by_source.items():
        top = os.path.commonpath([item.case.image.parent for item in items])
        # An anonymiser may give everybody the same id, which then says nothing.
        ids_differ = len({item.dicom_patient for item in items} - {""}) > 1
        first_scans: dict[str, str] = {}
        for item in items:
            names[item] = (item.case.image.parent.relative_to(top) / scan_stem(item.case.image)).as_posix()
            if ids_differ and item.dicom_patient:
                names[item] = first_scans.setdefault(item.dicom_patient, names[item])
            else:
                unknown[source] += 1
    return [replace(item.case, patient=names.get(item, item.case.patient)) for item in inspected], unknown


def separate_groups(cases: Sequence[Case], duplicates: list[list[int]]) -> tuple[list[Case], list[Problem]]:
    """Give each case its group, and leave out those that would train on a validation or test group."""
    cases = _grouped(cases, duplicates)
    problems = [
        Problem(Kind.DUPLICATE, cases[first].image, "same picture as", tuple(cases[i].image for i in rest))
        for first, *rest in duplicates
    ]
    evaluated = {case.group: case for split in ("val", "test") for case in cases if case.split == split}
    kept: dict[int, int] = {}
    for index, case in enumerate(cases):
        other = evaluated.get(case.group, case)
        if other.split != case.split:
            same_patient = other.patient_key == case.patient_key
            detail = f"{'same patient as' if same_patient else 'linked by a near-duplicate to'} the {other.split} scan"
            problems.append(
                Problem(Kind.VAL_IN_TEST if case.split == "val" else Kind.LEAK, case.image, detail, (other.image,))
            )
            if case.split != "val":
                continue
        kept[index] = len(kept)
    # Grouped again, so that the saved split file, which lacks the dropped scans, reads back the same.
    return _grouped([cases[i] for i in kept], [[kept[i] for i in same if i in kept] for same in duplicates]), problems


def _grouped(cases: Sequence[Case], duplicates: list[list[int]]) -> list[Case]:
    own = [case.patient_key for case in cases]
    joined_to: dict[str, str] = {}

    def group_of(name: str) -> str:
        while name in joined_to:
            name = joined_to[name]
        return name

    for same in duplicates:
        groups = sorted({group_of(own[index]) for index in same})
        joined_to.update((group, groups[0]) for group in groups[1:])
    return [replace(case, group=group_of(name)) for case, name in zip(cases, own, strict=True)]
