"""Files and arrays to scans and masks. Nothing here imports torch or MONAI."""

from busnet.transforms.reading.masks import read_mask
from busnet.transforms.reading.names import SCAN_SUFFIXES, may_be_scan, scan_stem
from busnet.transforms.reading.scans import read_scan, read_shape, scan_from_array

__all__ = ["SCAN_SUFFIXES", "may_be_scan", "read_mask", "read_scan", "read_shape", "scan_from_array", "scan_stem"]
