"""results.json and the CSV files, written a scan at a time."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from busnet.pipeline.datasets.tables import as_text_cell
from busnet.pipeline.results.names import readable

Record = Mapping[str, Any]

_SIZES = ("width_{}", "depth_{}", "longest_diameter_{}", "perpendicular_diameter_{}", "area_{}2")
_LESION_COLUMNS = (
    *("input", "mask", "lesion", "confidence", "unit"),
    *(size.format(unit) for unit in ("mm", "px") for size in _SIZES),
    *("depth_to_width", "orientation", "left_px", "top_px", "right_px", "bottom_px"),
    *("largest_frame", "first_frame", "last_frame", "frame_count"),
)


def write_results(path: Path, model: Record, scans: Iterable[Record], skipped: Iterable[Record]) -> None:
    """Write results.json, with a line for each scan."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{\n  "format": 1,\n  "model": {json.dumps(model)}')
        for name, records in (("scans", scans), ("skipped", skipped)):
            file.write(f',\n  "{name}": [')
            for index, record in enumerate(records):
                file.write(f"{',' if index else ''}\n    {json.dumps(record)}")
            file.write("\n  ]")
        file.write("\n}\n")


def write_lesions(path: Path, scans: Iterable[Record]) -> None:
    """Write lesions.csv, with a row for each lesion."""
    rows = (
        {**scan, "lesion": number, **lesion, **{f"{side}_px": at for side, at in lesion["box_px"].items()}}
        for scan in scans
        for number, lesion in enumerate(scan["lesions"] or (), start=1)
    )
    _write_csv(path, _LESION_COLUMNS, rows)


def write_cases(path: Path, rows: Sequence[Record]) -> None:
    """Write cases.csv, with a row of scores for each scan."""
    _write_csv(path, list({column: None for row in rows for column in row}), rows)


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Record]) -> None:
    # Without the byte order mark, Excel garbles accents.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            cells = map(row.get, columns)
            writer.writerow(as_text_cell(readable(cell)) if isinstance(cell, str) else cell for cell in cells)
