"""Which of the user's scans a bundle's weights have learned from."""

from __future__ import annotations

from pathlib import Path

from busnet.pipeline.datasets import Case
from busnet.pipeline.datasets.cases_table import list_table
from busnet.pipeline.datasets.tables import read_table

#: A run's own splits, and the training scans of the weights that it started from or was taught by.
SPLITS, EARLIER_SCANS = "splits.csv", "earlier_training.csv"


def trained_on(bundle: Path) -> dict[Path, Case]:
    """By resolved path. Covers the folds of an ensemble, and the runs in MONAI Label's working copy."""
    patterns = [f"{run}{name}" for run in ("", "fold_*/", "runs/*/") for name in (SPLITS, EARLIER_SCANS)]
    tables = [table for pattern in patterns for table in bundle.glob(pattern)]
    cases = [case for table in tables for case in list_table(table, read_table(table), "").cases]
    return {case.image.resolve(): case for case in cases if case.split == "train"}
