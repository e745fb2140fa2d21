"""Data sets as they are published or kept: finding their cases, checking them and splitting them by patient."""

from busnet.pipeline.datasets.case import Case, DatasetError, Kind, Problem
from busnet.pipeline.datasets.cases_table import write_cases
from busnet.pipeline.datasets.inventory import Inventory, check_dataset
from busnet.pipeline.datasets.sheets import SpacingTable, read_spacing_table
from busnet.pipeline.datasets.splits import assign_splits

__all__ = [
    "Case",
    "DatasetError",
    "Inventory",
    "Kind",
    "Problem",
    "SpacingTable",
    "assign_splits",
    "check_dataset",
    "read_spacing_table",
    "write_cases",
]
