"""Writing a file so that a reader sees all of it or none of it."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `target` to write; it replaces `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # Writers choose a format by the ending, so it is kept.
    draft = target.with_name(f".partial-{uuid.uuid4().hex[:12]}{''.join(target.suffixes[-2:])}")
    try:
        yield draft
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def copy_atomically(source: Path, target: Path) -> None:
    with atomic_path(target) as draft:
        shutil.copyfile(source, draft)


def remove_drafts(folder: Path) -> None:
    """Clear away what a killed process left half written in `folder` and the folders directly in it."""
    for draft in (*folder.glob(".partial-*"), *folder.glob("*/.partial-*")):
        draft.unlink()
