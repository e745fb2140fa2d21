"""From what the user named to the list of files to segment."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from busnet.pipeline.results.jobs import Job, jobs_for
from busnet.pipeline.results.journal import STATE_FOLDER, files_written_in, identity
from busnet.pipeline.results.names import readable
from busnet.transforms.reading import may_be_scan
from busnet.transforms.reading.names import count_by_ending


def find_inputs(inputs: Iterable[str | Path], output_dir: str | Path) -> list[Job]:
    """A job for each named file and for each scan in the named folders, at any depth, sorted within a folder.

    A named file that is missing or no scan, and a folder that cannot be listed, also get a job, which fails
    with the cause. The first job carries the files of other kinds. What this or any earlier run wrote is left out.
    Raises ValueError if nothing remains.
    """
    named = [Path(path) for path in inputs]
    search = _Search(Path(output_dir))
    paths: list[Path] = []
    roots = []
    for path in named:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where access is denied)
        found = list(search.folder(path) if is_folder else search.file(path))
        paths += found
        if found and os.path.lexists(path):
            roots.append(path if is_folder else path.parent)
    others = tuple(path for path in search.others if search.is_new(path))
    if not paths:
        raise ValueError(
            f"found no scans in {', '.join(map(readable, named)) or 'the inputs'}: "
            "expected DICOM, PNG, JPEG, BMP, TIFF, NIfTI, NRRD or MHA files that are not BUS-Net's own outputs"
            + f"; the other files are {readable(count_by_ending(others))}"
            * bool(others)
        )
    first, *rest = jobs_for(paths, roots=roots or None)
    return [replace(first, passed_over=others), *rest]


class _Search:
    """Yields each file once, however many of the inputs lead to it."""

    def __init__(self, output_dir: Path) -> None:
        self._output_dir = os.path.realpath(output_dir)
        self._visited: set[str] = set()
        self._excluded = set(files_written_in(output_dir))
        self.others: list[Path] = []

    def is_new(self, path: Path) -> bool:
        known = len(self._excluded)
        self._excluded.add(identity(path))
        return len(self._excluded) > known

    def file(self, path: Path) -> Iterator[Path]:
        if self.is_new(path):
            yield path

    def folder(self, folder: Path) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in self._visited:  # links can form a loop
            return
        self._visited.add(real)
        try:
            with os.scandir(folder) as listing:
                names = sorted((entry.name for entry in listing), key=lambda name: (name.casefold(), name))
        except OSError:
            yield folder
            return
        if STATE_FOLDER in names and real != self._output_dir:
            self._excluded.update(files_written_in(folder))
        for name in names:
            if name.startswith("."):
                continue
            path = folder / name
            if os.path.isdir(path):  # noqa: PTH112
                if os.path.realpath(path) != self._output_dir:
                    yield from self.folder(path)
            elif may_be_scan(path):
                yield from self.file(path)
            else:
                self.others.append(path)
