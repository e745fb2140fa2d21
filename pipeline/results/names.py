"""File names: comparing them, numbering them and showing them."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path

# Control characters, and those that turn the direction of the text after them.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def folded(name: str) -> str:
    """Equal for names that macOS or Windows would take for the same file."""
    return unicodedata.normalize("NFD", name).casefold()


def numbered(name: str) -> Iterator[str]:
    """`name`, then ``name-2``, ``name-3`` and so on."""
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def readable(text: str | Path) -> str:
    """Valid Unicode on one line, with undecodable bytes and control characters spelled out, as in ``\\xe9``."""
    decoded = os.fsencode(text).decode(errors="backslashreplace")
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), decoded)


def absolute(path: Path) -> Path:
    """`path` from the root and without ``..``, but with its links as the user named them."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def shared_depth(folders: Iterable[Path]) -> int:
    """How many leading parts the absolute forms of `folders` have in common; the root or drive always counts."""
    levels = zip(*(absolute(folder).parts for folder in set(folders)), strict=False)
    return max(sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels)), 1)
