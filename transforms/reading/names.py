"""Which files are worth opening, and what to call them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff")
VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")
DICOM_SUFFIXES = (".dcm", ".dicom")
SCAN_SUFFIXES = PICTURE_SUFFIXES + VOLUME_SUFFIXES + DICOM_SUFFIXES

#: Why a file of any other kind is not read.
OTHER_KIND = "not a PNG, JPEG, BMP, TIFF, NIfTI, NRRD, MHA or DICOM file"

#: How much of a file's start tells its format.
SIGNATURE_BYTES = 132


def scan_suffix(path: str | Path) -> str:
    """The one of `SCAN_SUFFIXES` that the name ends with in any letter case, or ""."""
    name = Path(path).name.lower()
    return next((suffix for suffix in SCAN_SUFFIXES if name.endswith(suffix)), "")


def scan_stem(path: str | Path) -> str:
    """The name without a known suffix. A DICOM file named by its UID keeps all its dots."""
    name = Path(path).name
    return name[: len(name) - len(scan_suffix(name))] or name


def count_by_ending(paths: Iterable[Path]) -> str:
    """As in "2 .mp4, 1 .txt", the commonest first."""
    endings = Counter(path.suffix.lower() or "with no ending" for path in paths)
    return ", ".join(f"{count:,} {ending}" for ending, count in endings.most_common(6)) + " and more" * (
        len(endings) > 6
    )


def starts_like_dicom(start: bytes) -> bool:
    """True for the DICM mark, and for the bare data sets that older archives hold."""
    if start[128:132] == b"DICM":
        return True
    # A bare one opens with an early tag of group 2 or 8, followed by a VR or by a short length.
    return (
        len(start) >= SIGNATURE_BYTES
        and start[:2] in (b"\x02\x00", b"\x08\x00")
        and start[2] <= 0x20
        and start[3] == 0
        and (start[4:6] in (b"UL", b"OB", b"UI", b"CS", b"DA") or (start[4] > 0 and start[5:8] == b"\0\0\0"))
    )


def may_be_scan(path: str | Path) -> bool:
    """True for a known suffix, or for DICOM under any name. `read_scan` has the last word."""
    path = Path(path)
    if path.name.startswith("._"):  # macOS leaves one beside each file that it copies to a foreign disk
        return False
    if scan_suffix(path):
        return not path.is_dir()
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(SIGNATURE_BYTES)
    except OSError:
        return True  # so that reading names the cause, and a scan is not dropped in silence
    # A failed copy of IM0001 is empty, or holds only zeros. A disc's empty LOCKFILE is no scan.
    is_numbered = path.suffix[1:].isdigit() if path.suffix else path.name[-1].isdigit()
    return starts_like_dicom(start) or (is_numbered and not start.rstrip(b"DIC").strip(b"\0"))
