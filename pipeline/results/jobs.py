"""Giving each input a name of its own for its outputs."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from busnet.pipeline.results.names import absolute, folded, numbered, shared_depth
from busnet.transforms.reading import scan_stem

#: File systems allow 255 bytes, and a number and an ending are still to come.
_LONGEST_NAME_BYTES = 200


@dataclass(frozen=True, slots=True)
class Job:
    """One input file."""

    path: Path
    #: For its outputs: relative, with ``/`` between folders, and without an ending.
    name: str
    #: A pixel's width or (x, y), when the user gives it.
    mm_per_pixel: tuple[float, ...] | None = None
    #: Files of other kinds that the search for scans passed over. They get no job, but are listed as skipped.
    passed_over: tuple[Path, ...] = ()


def jobs_for(paths: Iterable[str | Path], *, roots: Iterable[Path] | None = None) -> list[Job]:
    """One job for each path, in order, named by its place below the folder that `roots` (or the paths) share.

    Names that would clash keep their ending (``a_png``, ``a_dcm``), and get a number if that is not enough.
    """
    files = [Path(path) for path in paths]
    depth = shared_depth((path.parent for path in files) if roots is None else roots)
    plain_names = [_name(path, depth, scan_stem(path)) for path in files]
    uses = Counter(map(folded, plain_names))
    taken = {name for name, count in uses.items() if count == 1}
    jobs = []
    for path, name in zip(files, plain_names, strict=True):
        if uses[folded(name)] > 1:
            with_ending = _name(path, depth, path.name.replace(".", "_"))
            name = next(free for free in numbered(with_ending) if folded(free) not in taken)
            taken.add(folded(name))
        jobs.append(Job(path, name))
    return jobs


def _name(path: Path, depth: int, stem: str) -> str:
    return "/".join(map(_portable, (*absolute(path).parts[depth:-1], stem)))


def _portable(part: str) -> str:
    """Valid Unicode, short enough to take an ending, and not hidden."""
    return os.fsencode(part)[:_LONGEST_NAME_BYTES].decode(errors="ignore").lstrip(".") or "scan"
