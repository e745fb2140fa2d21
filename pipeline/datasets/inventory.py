"""What `busnet check` finds, and how it says it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from busnet.pipeline.datasets.case import Case, DatasetError, Kind, Listing, Problem, Split
from busnet.pipeline.datasets.discovery import EXPECTED, Discovery, Sources
from busnet.pipeline.datasets.duplicates import find_duplicates
from busnet.pipeline.datasets.groups import merge_repeats, name_patients, separate_groups
from busnet.pipeline.datasets.inspection import Inspected, inspect_cases

LINES_PER_KIND = 20


@dataclass(frozen=True)
class Inventory:
    #: The usable cases, by path.
    cases: list[Case]
    problems: list[Problem]
    listings: list[Listing]
    #: How many scans of each source have no known patient.
    without_patient: Counter[str]

    @property
    def ok(self) -> bool:
        """Whether nothing needs putting right. Near-duplicates within a split and notes do not count."""
        return not any(problem.kind.is_fault for problem in self.problems)

    def describe(self, limit: int | None = LINES_PER_KIND) -> str:
        """The report, with at most `limit` lines for each kind of problem; None lists everything."""
        roots = [listing.root.parent if listing.root.is_file() else listing.root for listing in self.listings]
        top = Path(os.path.commonpath(roots) if roots else "/")
        found = [
            f"  {listing.layout}: {listing.root}"
            + (f" (patients from {listing.patients_from})" * bool(listing.patients_from))
            for listing in self.listings
            if listing.cases
        ]
        sections = [["Found:", *_shortened(found, limit)]] if found else []
        if self.cases:
            sections.append(_counts(self.cases, self.without_patient))
        for kind in Kind:
            if lines := [_line(problem, top) for problem in self.problems if problem.kind is kind]:
                sections.append([f"{kind.heading}: {len(lines):,}", *_shortened(lines, limit)])
        faults = sum(problem.kind.is_fault for problem in self.problems)
        sections.append([f"{_count(len(self.cases), 'usable scan')}, {_count(faults, 'problem')}."])
        return "\n\n".join("\n".join(map(_printable, section)) for section in sections)


def check_dataset(sources: Sources) -> Inventory:
    """Find, open and group the cases of a folder, a table or a JSON file, a list of those, or a list of items.

    Cases that cannot be used are left out and named in `problems`. Raises `DatasetError` when none is left.
    """
    discovery = Discovery(sources)
    listed = merge_repeats(case for listing in discovery.listings for case in listing.cases)
    results = inspect_cases(sorted(listed, key=lambda case: (case.image, case.split or "")))
    inspected = [result for result in results if isinstance(result, Inspected)]
    cases, without_patient = name_patients(inspected)
    cases, overlaps = separate_groups(cases, find_duplicates([item.thumbnail for item in inspected]))
    problems = [
        *discovery.problems,
        *(problem for listing in discovery.listings for problem in listing.problems),
        *(result for result in results if isinstance(result, Problem)),
        *overlaps,
        *filter(None, map(_contradiction, cases)),
    ]
    inventory = Inventory(cases, problems, discovery.listings, without_patient)
    if not cases:
        where = f" in {sources}" if isinstance(sources, str | os.PathLike) else ""
        details = replace(inventory, listings=[]).describe(limit=5).rpartition("\n\n")[0]
        raise DatasetError(f"No scan with a usable mask was found{where}. {EXPECTED}\n\n{details}".strip())
    return inventory


def _contradiction(case: Case) -> Problem | None:
    if case.diagnosis == "normal" and case.has_lesion:
        return Problem(Kind.CONTRADICTION, case.image, "normal, but its mask shows a lesion")
    if case.diagnosis in ("benign", "malignant") and not case.has_lesion:
        return Problem(Kind.CONTRADICTION, case.image, f"{case.diagnosis}, but its mask is empty")
    return None


def _counts(cases: Sequence[Case], without_patient: Counter[str]) -> list[str]:
    sources = sorted({case.source for case in cases})
    parts = [(source, [case for case in cases if case.source == source]) for source in sources[:LINES_PER_KIND]]
    splits = [split for split in (*get_args(Split), None) if any(case.split == split for case in cases)]
    table = [["source", "scans", "lesion", "normal", "patients", "with mm", *(split or "unsplit" for split in splits)]]
    for name, part in [*parts, ("all", cases)] if len(sources) > 1 else parts:
        lesions, by_split = sum(case.has_lesion for case in part), Counter(case.split for case in part)
        patients, calibrated = len({case.group for case in part}), sum(bool(case.mm_per_pixel) for case in part)
        numbers = len(part), lesions, len(part) - lesions, patients, calibrated, *(by_split[split] for split in splits)
        table.append([name, *(f"{number:,}" for number in numbers)])
    width = max(len(row[0]) for row in table)
    lines = ["  " + name.ljust(width) + "".join(cell.rjust(10) for cell in cells) for name, *cells in table]
    if declared := sum(not case.masks for case in cases):
        lines.append(f"  Without a mask, and declared normal by a table or a folder name: {_count(declared, 'scan')}.")
    if unknown := [f"{name} ({without_patient[name]:,})" for name, _ in parts if without_patient[name]]:
        lines.append(f"  Scans with no known patient, each of which counts as one: {', '.join(unknown)}.")
    return lines


def _line(problem: Problem, top: Path) -> str:
    def short(path: Path) -> str:
        return str(path.relative_to(top) if path.is_relative_to(top) and path != top else path)

    others = [*map(short, problem.others[:3]), *[f"and {len(problem.others) - 3:,} more"] * (len(problem.others) > 3)]
    detail = f"{problem.detail} {', '.join(others)}".strip()
    return f"  {short(problem.path)}: {detail}" if detail else f"  {short(problem.path)}"


def _shortened(lines: list[str], limit: int | None) -> list[str]:
    return lines if limit is None or len(lines) <= limit else [*lines[:limit], f"  ... and {len(lines) - limit:,} more"]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _printable(line: str) -> str:
    """A file name must not move the terminal's cursor."""
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
