"""Putting finished files in the output folder without replacing any that is not ours to replace."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import threading
import uuid
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from busnet.pipeline.results.faults import OutputError
from busnet.pipeline.results.journal import STATE_FOLDER, Entry, Journal, checksum
from busnet.pipeline.results.names import folded, numbered, readable

PREDICTIONS = "predictions"
EARLIER = "earlier"


def _claim(root: Path) -> int:
    """Lock the folder against other processes, until the descriptor is closed or this one ends in any way."""
    descriptor = os.open(root / STATE_FOLDER / "lock", os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        if sys.platform != "win32":
            import fcntl

            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):  # Otherwise the file system has no locks.
            os.close(descriptor)
            raise OutputError(
                f"another run is writing to {readable(root)}. Wait for it to end, or choose another output folder."
            ) from None
    return descriptor


class Store:
    """Files are written as hidden drafts, noted in the journal and then renamed.

    A file is ours only while its checksum is in the journal: one that somebody has corrected is theirs.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._drafts = root / STATE_FOLDER / "drafts"
        self._drafts.mkdir(parents=True, exist_ok=True)
        #: Lets other processes have the folder.
        self.close = weakref.finalize(self, os.close, _claim(root))
        self.journal = Journal(root)
        self._lock = threading.Lock()
        self._run = uuid.uuid4().hex[:8]
        self._draft_numbers = count()
        #: Where overviews of earlier runs were moved, if any were.
        self.archive: Path | None = None
        #: Counts of scans whose earlier outputs gave way to different ones, and whose usual name was taken.
        self.replaced = self.renamed = 0

    def new_draft(self) -> Path:
        """A path to write to, with or without adding an ending."""
        return self._drafts / f"{self._run}-{next(self._draft_numbers)}"

    def discard_drafts(self) -> None:
        """Remove what failed scans and killed runs left."""
        for draft in self._drafts.iterdir():
            with suppress(OSError):
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()

    def has_outputs(self, key: str) -> bool:
        """Whether any file that was written for an input is still there."""
        entry = self.journal.get(key)
        return entry is not None and not all(map(self._is_absent, entry.files))

    def holds(self, entry: Entry) -> bool:
        """Whether all of a scan's outputs are still as we wrote them."""
        names = (name for names in entry.record["outputs"].values() for name in names)
        return all(checksum(self.root / name) == entry.files[name] for name in names)

    def place_outputs(
        self,
        draft: Path,
        written: Mapping[str, Sequence[Path]],
        *,
        key: str,
        name: str,
        origin: str,
        settings: str,
        record: dict[str, Any],
    ) -> None:
        """Move one scan's files, `written` under the name `draft`, to a name that is free or already theirs."""
        endings = {kind: [str(path).removeprefix(str(draft)) for path in paths] for kind, paths in written.items()}
        drafts = dict(zip(chain(*endings.values()), chain(*written.values()), strict=True))
        checksums = {ending: checksum(path) or "" for ending, path in drafts.items()}
        with self._lock:
            earlier = self.journal.get(key)
            ours = (
                {file: its for file, its in earlier.files.items() if checksum(self.root / file) == its}
                if earlier
                else {}
            )
            usual = earlier.name if earlier else self._below_folders(name)
            name = next(free for free in numbered(usual) if self._is_free(free, list(checksums), key, ours))
            base = f"{PREDICTIONS}/{name}"
            files = {base + ending: its for ending, its in checksums.items()}
            # Other formats of the same outlines stay; those of outdated outlines would mislead.
            same_outlines = earlier is not None and earlier.origin == origin
            kept = {file: its for file, its in ours.items() if same_outlines and file not in files}
            outputs = {kind: [base + ending for ending in some] for kind, some in endings.items()}
            record = {"mask": next(iter(files), None), **record, "outputs": outputs}

            targets = [self.root / file for file in files]
            for folder in {target.parent for target in targets}:
                folder.mkdir(parents=True, exist_ok=True)
            for file in ours.keys() - kept.keys():
                (self.root / file).unlink()
            self.journal.add(Entry(key, name, origin, settings, kept | files, record))
            for source, target in zip(drafts.values(), targets, strict=True):
                source.replace(target)
            self.replaced += bool(ours) and not same_outlines
            self.renamed += name != usual

    def place_overview(self, draft: Path, name: str, *, keep_earlier: bool) -> Path:
        """Move results.json or one of its like into place, beside any file of that name that is not ours."""
        stem, ending = name.split(".")
        candidates = (f"{numbered_stem}.{ending}" for numbered_stem in numbered(stem))
        name = next(free for free in candidates if free in self.journal.overviews or self._is_absent(free))
        old, new = checksum(self.root / name), checksum(draft) or ""
        if old != new and (keep_earlier or old not in self.journal.overviews[name]):
            self._set_aside(name)
        self.journal.add_overview(name, new)
        return draft.replace(self.root / name)

    def set_aside_overviews(self, *, but: set[str]) -> None:
        """Move away those that this run did not write again, so that they are not taken for its own."""
        for name, checksums in self.journal.overviews.items():
            if name not in but and checksum(self.root / name) in checksums:
                self._set_aside(name)

    def _set_aside(self, name: str) -> None:
        """Move an earlier run's overview, if it is there, to ``earlier/run-N/``."""
        if self._is_absent(name):
            return
        if self.archive is None:
            free = next(folder for number in count(1) if self._is_absent(folder := f"{EARLIER}/run-{number}"))
            self.archive = self.root / free
            self.archive.mkdir(parents=True)
        (self.root / name).replace(self.archive / name)

    def _is_free(self, name: str, endings: list[str], key: str, ours: Mapping[str, str]) -> bool:
        owner = self.journal.owners.get(folded(name), key)
        if owner != key and self.has_outputs(owner):
            return False
        files = (f"{PREDICTIONS}/{name}{ending}" for ending in endings)
        return all(file in ours or self._is_absent(file) for file in files)

    def _is_absent(self, name: str) -> bool:
        return not os.path.lexists(self.root / name)

    def _below_folders(self, name: str) -> str:
        """`name`, flattened if a file stands where it needs a folder, as ``a.png`` does for ``a.png/b``."""
        if "/" not in name:
            return name
        blocked = any((self.root / PREDICTIONS / folder).is_file() for folder in Path(name).parents[:-1])
        return name.replace("/", "_") if blocked else name
