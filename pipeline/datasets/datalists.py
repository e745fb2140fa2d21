"""Data sets given as lists of ``{"image": ..., "label": ...}``: Decathlon JSON, and what MONAI Label hands over."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from busnet.pipeline.datasets import columns
from busnet.pipeline.datasets.case import SPLIT_NAMES, Case, DatasetError, Kind, Listing, Problem, Split
from busnet.pipeline.datasets.tables import Row


def read_description(path: Path) -> dict[str, Any]:
    try:
        description = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DatasetError(f"{path} cannot be read as JSON: {error}") from error
    return description if isinstance(description, dict) else {}


def sections_of(description: Mapping[str, Any]) -> list[tuple[Split, list[Any]]]:
    """The lists of cases in a Decathlon file; nnU-Net v2's dataset.json has none."""
    return [(SPLIT_NAMES[k], v) for k, v in description.items() if k in SPLIT_NAMES and isinstance(v, list) and v]


def note_classes(path: Path, description: Mapping[str, Any]) -> list[Problem]:
    """Every class but the background counts as lesion, which is wrong for a set that also outlines tissues."""
    labels = description.get("labels")
    if not isinstance(labels, dict) or len(labels) <= 2:
        return []
    names = [str(value) if key.isdigit() else key for key, value in labels.items() if "0" not in (key, str(value))]
    return [Problem(Kind.NOTE, path, f"all of these labels count as lesion: {', '.join(names)}")]


def list_decathlon(path: Path, description: Mapping[str, Any], source: str) -> Listing:
    listing = Listing("Decathlon JSON", path, problems=note_classes(path, description))
    for split, items in sections_of(description):
        _add_items(listing, items, path.parent, source, split)
    return listing


def list_items(items: Iterable[Mapping[str, Any]]) -> Listing:
    listing = Listing("list of images and labels", Path.cwd())
    _add_items(listing, items, listing.root, "studies", None)
    if listing.cases:
        listing.root = Path(os.path.commonpath([case.image.parent for case in listing.cases]))
    return listing


def _add_items(listing: Listing, items: Iterable[Any], folder: Path, source: str, split: Split | None) -> None:
    for number, item in enumerate(items, 1):
        item = item if isinstance(item, Mapping) else {"image": item}
        try:
            case = _case_of(item, folder, source, split)
        except DatasetError as error:
            listing.problems.append(Problem(Kind.BAD_ENTRY, listing.root, f"{split or 'list'} entry {number}: {error}"))
            continue
        if case.patient:
            listing.patients_from = "the list"
        if split == "test" and not case.masks and case.diagnosis != "normal":
            listing.problems.append(Problem(Kind.NOT_OUTLINED, case.image))
        else:
            listing.cases.append(case)


def _case_of(item: Mapping[str, Any], folder: Path, source: str, split: Split | None) -> Case:
    images = _paths(item.get("image"), folder)
    if len(images) != 1:
        raise DatasetError(f"'image' names {len(images)} files, not one")
    cells = {key: str(value) for key, value in item.items()}
    if isinstance(spacing := item.get("mm_per_pixel"), list | tuple) and len(spacing) == 2:
        cells["mm_per_pixel"], cells["mm_per_pixel_y"] = map(str, spacing)
    row = Row(0, cells)
    return Case(
        image=images[0],
        masks=_paths(item.get("label"), folder),
        source=columns.known(row.get("source")) or source,
        patient=columns.patient_of(row),
        split=split or columns.split_of(row),
        diagnosis=columns.diagnosis_of(row),
        mm_per_pixel=columns.spacing_of(row),
    )


def _paths(value: Any, folder: Path) -> tuple[Path, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    return tuple(columns.path_of(str(name), folder) for name in names if name)
