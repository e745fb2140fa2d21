"""Filling in the page, one scan at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from busnet.pipeline.report.views import View

#: From this `Segmentation.uncertainty` on, the page flags a scan.
UNCERTAIN_FROM = 0.5


class Case(NamedTuple):
    """A row of the page's table, and what it opens."""

    name: str
    #: Its part of results.json.
    record: Mapping[str, Any]
    views: Sequence[View]
    #: The page reads the metrics, the source and the diagnosis, and never the patient.
    scores: Mapping[str, Any] | None


class Tally(NamedTuple):
    """How many scans were segmented, and what was outlined on them."""

    scans: int
    with_lesions: int
    lesions: int


def review_order(record: Mapping[str, Any], scores: Mapping[str, Any] | None) -> tuple[float, ...]:
    """Sorts the scans that most need a look to the front.

    With scores: missed lesions, then marked normal scans, then rising Dice. Otherwise falling uncertainty.
    """
    if scores is None:
        rank = 0.0
    elif scores["has_lesion"]:
        rank = scores["dice"] - (not scores["found"])
    else:
        rank = 0.0 if scores["marked"] else 2.0
    return rank, -record["uncertainty"], not record["lesions"]


def write_report(
    path: Path,
    cases: Iterable[Case],
    *,
    tally: Tally,
    model: Mapping[str, str],
    failures: Sequence[tuple[str, str]],
    skipped: Mapping[str, int],
    assessed: bool,
    summary: Mapping[str, Any] | None,
) -> None:
    """Write the page. `cases` come in `review_order` and are read once; `skipped` counts files by reason."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pieces = environment.get_template("page.html").generate(
        cases=cases,
        tally=tally,
        model=model,
        failures=failures,
        skipped=skipped,
        assessed=assessed,
        summary=summary,
        uncertain_from=UNCERTAIN_FROM,
    )
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(pieces)
