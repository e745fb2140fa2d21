"""Making ``python -m monai.bundle`` pleasant. A program that builds a workflow itself is left alone."""

from __future__ import annotations

import gc
import sys
from types import TracebackType

from busnet.pipeline.errors import plain_message


def adopt() -> None:
    if getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None) != "monai.bundle.__main__":
        return
    # What has been imported lives for ever; searching it for garbage, now and at exit, takes a second.
    gc.freeze()
    fallback = sys.excepthook

    def explain(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        """End with the cause, where MONAI would print a hundred lines of traceback."""
        if message := plain_message(error):
            print(f"error: {message}", file=sys.stderr)
        else:
            fallback(kind, error, traceback)

    sys.excepthook = explain
