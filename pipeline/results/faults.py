"""Telling a scan that failed from a batch that cannot go on, and saying why."""

from __future__ import annotations

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from busnet.pipeline.datasets.case import DatasetError
from busnet.pipeline.results.names import readable
from busnet.transforms.scan import ScanError

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT}


class OutputError(OSError):
    """The output folder cannot be written to, so the batch has to stop."""


def cause_of(error: Exception) -> str:
    """Why a scan failed, in words that hold no patient tag."""
    if isinstance(error, ScanError | DatasetError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    if isinstance(error, MemoryError):
        return "there is not enough memory for this scan"
    # Libraries quote the values that they choke on, which may be a patient's name. The place is safe to give.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"unexpected {type(error).__name__} in {frame.name} ({Path(frame.filename).name}, line {frame.lineno})"


@contextmanager
def writing_to(output_dir: Path) -> Iterator[None]:
    """Turn faults of the output folder, which every later scan would meet too, into an `OutputError`."""
    try:
        yield
    except OSError as error:
        # pydicom raises a failed write again without its number.
        numbers = {getattr(link, "errno", None) for link in (error, error.__cause__, error.__context__)}
        if not numbers & _NO_ROOM and error.errno in (None, errno.ENAMETOOLONG):
            raise
        raise OutputError(
            f"cannot write to {readable(output_dir)}: {'the disk is full' if numbers & _NO_ROOM else cause_of(error)}. "
            "Once that is put right, the same command continues where this one stopped."
        ) from error
