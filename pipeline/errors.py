"""Turning a fault in the user's input into one plain message."""

from __future__ import annotations

import sys
from types import TracebackType


class TrainingStopped(RuntimeError):
    """Training cannot go on. The message says why, and what was kept."""


def plain_message(error: BaseException | None) -> str | None:
    """The cause to show, from under the RuntimeErrors that MONAI wraps it in. None for a fault of the program."""
    while error is not None:
        if isinstance(error, ValueError | OSError | TrainingStopped):
            return str(error)
        error = error.__cause__
    return None


def explain_errors_on_monai_command_line() -> None:
    """Have ``python -m monai.bundle`` end with the cause, where it would print a hundred lines of traceback."""
    if getattr(sys.modules["__main__"].__spec__, "name", None) != "monai.bundle.__main__":
        return
    fallback = sys.excepthook

    def explain(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if message := plain_message(error):
            print(f"error: {message}", file=sys.stderr)
        else:
            fallback(kind, error, traceback)

    sys.excepthook = explain
