"""The output folder's memory: which files we wrote there, and from which inputs."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from busnet.pipeline.results.names import folded

STATE_FOLDER = ".busnet"
_JOURNAL = f"{STATE_FOLDER}/journal.jsonl"


@dataclass(frozen=True)
class Entry:
    """One segmented scan."""

    #: The `identity` of its input.
    key: str
    #: The name that its outputs were given.
    name: str
    #: Stands for everything that decides the outlines: the input's state, the spacing and the model.
    origin: str
    #: Stands for everything else that decides which files are written.
    settings: str
    #: The `checksum` of each file written for it, by its path in the output folder.
    files: dict[str, str]
    #: Its part of results.json.
    record: dict[str, Any]


class Journal:
    """A file that only grows, by a line of JSON before each output is put in place.

    So a run that is killed leaves no file that the next one does not know. Entries stay on disk, and only their
    offsets are held in memory. Calls that add must not overlap.
    """

    def __init__(self, output_dir: Path) -> None:
        self._path = output_dir / _JOURNAL
        self.offsets: dict[str, int] = {}
        #: The key of the input that each folded output name belongs to.
        self.owners: dict[str, str] = {}
        #: For results.json and its like, the checksums of all versions written.
        self.overviews: defaultdict[str, set[str]] = defaultdict(set)
        for offset, line in _lines(self._path):
            self._index(line, offset)

    def get(self, key: str) -> Entry | None:
        """The latest entry for an input, unless its name has since gone to another."""
        entry = self[key] if key in self.offsets else None
        return entry if entry and self.owners[folded(entry.name)] == key else None

    def __getitem__(self, key: str) -> Entry:
        with self._path.open("rb") as file:
            file.seek(self.offsets[key])
            return Entry(**json.loads(file.readline()))

    def add(self, entry: Entry) -> None:
        self._append(vars(entry))

    def add_overview(self, name: str, its_checksum: str) -> None:
        self._append({"files": {name: its_checksum}})

    def _append(self, line: dict[str, Any]) -> None:
        data = json.dumps(line, allow_nan=False).encode() + b"\n"
        with self._path.open("ab") as file:
            file.write(b"\n" + data)  # ends a line that a killed run left half written
            file.flush()
            self._index(line, file.tell() - len(data))

    def _index(self, line: dict[str, Any], offset: int) -> None:
        if "key" in line:
            self.offsets[line["key"]] = offset
            self.owners[folded(line["name"])] = line["key"]
        else:
            for name, its_checksum in line["files"].items():
                self.overviews[name].add(its_checksum)


def files_written_in(output_dir: Path) -> Iterator[str]:
    """The `identity` of every file that any run wrote in `output_dir`."""
    for _, line in _lines(output_dir / _JOURNAL):
        yield from (identity(output_dir / name) for name in line["files"])


def identity(path: Path) -> str:
    """Equal for all ways to spell a file's place. Two links to one file are two places."""
    return fingerprint([os.path.realpath(path.parent), path.name])


def fingerprint(value: Any) -> str:
    """A short digest of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def checksum(path: Path) -> str | None:
    """A short digest of a file's content, or None if there is no such file to read."""
    digest = hashlib.sha256()
    try:
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 16):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()[:24]


def _lines(journal: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if not os.access(journal, os.R_OK):
        return
    with journal.open("rb") as file:
        offset = 0
        for text in file:
            try:
                line = None if text.isspace() else json.loads(text)
            except ValueError:
                line = None
            if line:
                yield offset, line
            offset += len(text)
