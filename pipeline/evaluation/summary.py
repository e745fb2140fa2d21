"""From the scores of single scans to the figures of a whole set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from busnet.pipeline.evaluation.metrics import LESION_METRICS

Row = Mapping[str, Any]

#: Each figure of a group: its name in the table, and how it is printed.
_FIGURES = {
    "dice": ("Dice", ".3f"),
    "iou": ("IoU", ".3f"),
    "precision": ("precision", ".3f"),
    "recall": ("recall", ".3f"),
    "specificity": ("specificity", ".3f"),
    "hd95_px": ("HD95, px", ".1f"),
    "hd95_mm": ("HD95, mm", ".2f"),
    "found": ("lesions found", ".1%"),
    "found_malignant": ("malignant found", ".1%"),
    "normal_marked": ("normal marked", ".1%"),
}
_COUNTS = {
    "patients": "patients",
    "with_lesion": "scans with a lesion",
    "malignant": "  malignant",
    "calibrated": "  with HD95 in mm",
    "normal": "normal scans",
}
_RESAMPLES, _RESAMPLES_AT_ONCE = 2000, 200


def summarise(rows: Iterable[Row], *, intervals: bool = True) -> dict[str, Any]:
    """Sum up `score_case`'s results, each with an optional ``source``, ``patient`` and ``diagnosis``.

    Returns ``{"overall": group, "sources": {name: group}}``, ready for JSON. A group has

    - the counts ``scans``, ``patients``, ``with_lesion``, ``malignant``, ``calibrated`` and ``normal``;
    - the means of ``dice``, ``iou``, ``precision``, ``recall``, ``specificity``, ``hd95_px`` and ``hd95_mm``;
    - the shares ``found``, ``found_malignant`` and ``normal_marked``, from 0 to 1;
    - if asked for, ``intervals``: ``[low, high]`` for each mean and share, 95%, bootstrapped by patient.

    A figure that no scan contributes to is None, and so is an interval that rests on one patient.
    """
    rows = list(rows)
    by_source = defaultdict(list)
    for row in rows:
        if row.get("source"):
            by_source[str(row["source"])].append(row)
    return {
        "overall": _summarise_group(rows, intervals),
        "sources": {name: _summarise_group(by_source[name], intervals) for name in sorted(by_source)},
    }


def describe(summary: Mapping[str, Any]) -> str:
    """A table for the terminal: a line for each figure, a column for all scans and one for each source."""
    groups = [("all", summary["overall"])]
    if any(group["scans"] < summary["overall"]["scans"] for group in summary["sources"].values()):
        groups += summary["sources"].items()
    table = [["", *(name for name, _ in groups)]]
    for key, label in _COUNTS.items():
        if summary["overall"][key] or key in ("with_lesion", "normal"):
            table.append([label, *(str(group[key]) for _, group in groups)])
    for key, (label, style) in _FIGURES.items():
        if summary["overall"][key] is not None:
            table.append([label, *(_cell(group, key, style) for _, group in groups)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
    if any(summary["overall"].get("intervals", {}).values()):
        lines.append("In brackets: 95% intervals, bootstrapped by patient.")
    return "\n".join(lines)


def _cell(group: Mapping[str, Any], key: str, style: str) -> str:
    if group[key] is None:
        return "-"
    interval = group.get("intervals", {}).get(key)
    ends = f" ({interval[0]:{style}}-{interval[1]:{style}})".replace("%", "") if interval else ""
    return f"{group[key]:{style}}{ends}"


def _summarise_group(rows: list[Row], intervals: bool) -> dict[str, Any]:
    values = np.array([_figures_of(row) for row in rows], float).reshape(-1, len(_FIGURES))
    # Hospitals number their patients independently, and a scan with no patient stands for one of its own.
    names = [
        repr((str(row.get("source") or ""), n if row.get("patient") in (None, "") else str(row["patient"])))
        for n, row in enumerate(rows)
    ]
    patients, patient_of_row = np.unique(names, return_inverse=True)
    sums, counts = np.zeros((2, len(patients), len(_FIGURES)))
    np.add.at(sums, patient_of_row, np.nan_to_num(values))
    np.add.at(counts, patient_of_row, ~np.isnan(values))

    scans = dict(zip(_FIGURES, counts.sum(axis=0).astype(int).tolist(), strict=True))
    group: dict[str, Any] = {
        "scans": len(rows),
        "patients": len(patients),
        "with_lesion": scans["dice"],
        "malignant": scans["found_malignant"],
        "calibrated": scans["hd95_mm"],
        "normal": scans["normal_marked"],
    }
    for key, total in zip(_FIGURES, sums.sum(axis=0).tolist(), strict=True):
        group[key] = total / scans[key] if scans[key] else None
    if intervals:
        group["intervals"] = dict(zip(_FIGURES, _bootstrap(sums, counts), strict=True))
    return group


def _figures_of(row: Row) -> list[float | None]:
    """What a scan contributes to each figure, or None where it takes no part."""
    figures = {key: row.get(key) for key in LESION_METRICS}
    figures["found_malignant"] = row["found"] if str(row.get("diagnosis")).strip().lower() == "malignant" else None
    figures["normal_marked"] = None if row["has_lesion"] else row["marked"]
    return [figures[key] for key in _FIGURES]


def _bootstrap(sums: np.ndarray, counts: np.ndarray) -> list[list[float] | None]:
    """A 95% interval for each column's ``sum(sums) / sum(counts)``, drawing rows (patients) with replacement."""
    patients = len(sums)
    if not patients:
        return [None] * len(_FIGURES)
    random = np.random.default_rng(0)
    offsets = patients * np.arange(_RESAMPLES_AT_ONCE)[:, None]
    means = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        drawn = random.integers(patients, size=(_RESAMPLES_AT_ONCE, patients)) + offsets
        times_drawn = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
        with np.errstate(invalid="ignore"):  # a draw may hold no normal scan, say, and then has no such figure
            means.append(times_drawn @ sums / (times_drawn @ counts))
    return [
        np.nanpercentile(column, [2.5, 97.5]).tolist() if contributors > 1 else None
        for column, contributors in zip(np.concatenate(means).T, np.count_nonzero(counts, axis=0), strict=True)
    ]
