"""Turning a fault in the user's input into one plain message."""

from __future__ import annotations


class TrainingStopped(RuntimeError):
    """Training cannot go on. The message says why, and what was kept."""


def plain_message(error: BaseException | None) -> str | None:
    """The cause to show, from under the RuntimeErrors that MONAI wraps it in. None for a fault of the program."""
    while error is not None:
        if isinstance(error, ValueError | OSError | TrainingStopped):
            return str(error)
        error = error.__cause__
    return None
