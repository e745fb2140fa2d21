"""The files that cover a whole batch: results.json, the tables and the report."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from busnet.pipeline.report import Case, Tally, review_order, write_report
from busnet.pipeline.results.journal import STATE_FOLDER
from busnet.pipeline.results.names import absolute, readable, shared_depth
from busnet.pipeline.results.outcome import Outcome, counted
from busnet.pipeline.results.store import PREDICTIONS, Store
from busnet.pipeline.results.tables import write_cases, write_lesions, write_results
from busnet.transforms.reading.names import OTHER_KIND

_NO_RESULT = dict.fromkeys(("mask", "frames", "width", "height", "mm_per_pixel", "uncertainty", "lesions", "outputs"))


class Status(NamedTuple):
    """What became of one input: it has a `key` in the journal, an `error`, or a reason to be `skipped`."""

    key: str = ""
    lesions: int = 0
    reused: bool = False
    scores: Mapping[str, Any] | None = None
    error: str | None = None
    skipped: str | None = None


Batch = Sequence[tuple[Path, Status]]


def views_path(output_dir: Path, key: str) -> Path:
    """Where a scan's pictures wait for the report, and stay for a later run's."""
    return output_dir / f"{STATE_FOLDER}/views/{key}.json"


def write_overviews(
    store: Store, batch: Batch, *, model: Mapping[str, Any], summary: Mapping[str, Any] | None, report: bool
) -> Outcome:
    """Write every overview of `batch`, reading one scan's results at a time."""
    done = [status for _, status in batch if status.key]
    tally = Tally(len(done), sum(status.lesions > 0 for status in done), sum(status.lesions for status in done))
    skipped = [{"input": str(path), "reason": status.skipped} for path, status in batch if status.skipped is not None]
    scores = [{"input": str(path), **status.scores} for path, status in batch if status.scores is not None]
    writers: dict[str, Callable[[Path], object]] = {
        "results.json": lambda path: write_results(path, model, _records(store, batch), skipped),
        "lesions.csv": lambda path: write_lesions(path, _records(store, batch)),
    }
    if scores:
        writers["cases.csv"] = lambda path: write_cases(path, scores)
    if summary is not None:
        writers["summary.json"] = lambda path: path.write_text(json.dumps(summary, indent=2) + "\n")
    if report:
        writers["report.html"] = lambda path: _write_report(path, store, batch, tally, model, summary)

    # Only the earlier overviews say which inputs the other masks in the folder belong to.
    unlisted = sum(map(store.has_outputs, store.journal.offsets.keys() - {status.key for status in done}))
    files = {}
    for name, write in writers.items():
        draft = store.new_draft()
        try:
            write(draft)
            files[name] = store.place_overview(draft, name, keep_earlier=unlisted > 0)
        finally:
            draft.unlink(missing_ok=True)
    store.set_aside_overviews(but={path.name for path in files.values()})
    store.discard_drafts()

    return Outcome(
        segmented=tally.scans,
        reused=sum(status.reused for status in done),
        with_lesions=tally.with_lesions,
        lesions=tally.lesions,
        skipped=len(skipped),
        other_kinds=[path for path, status in batch if status.skipped == OTHER_KIND],
        failures=[(str(path), status.error) for path, status in batch if status.error is not None],
        files=({"masks": store.root / PREDICTIONS} if done else {}) | files,
        notes=list(_notes(store, files, unlisted)),
    )


def _records(store: Store, batch: Batch) -> Iterator[dict[str, Any]]:
    for path, status in batch:
        if status.skipped is None:
            result = store.journal[status.key].record if status.key else _NO_RESULT
            yield {"input": str(path), **result, "error": status.error}


def _write_report(
    page: Path, store: Store, batch: Batch, tally: Tally, model: Mapping[str, Any], summary: Mapping[str, Any] | None
) -> None:
    depth = shared_depth(path.parent for path, status in batch if status.key)
    done = [(path, status) for path, status in batch if status.key]
    done.sort(key=lambda item: review_order(store.journal[item[1].key].record, item[1].scores))
    cases = (
        Case(
            name=readable("/".join(absolute(path).parts[depth:])),
            record=store.journal[status.key].record,
            views=json.loads(views_path(store.root, status.key).read_bytes()),
            scores=status.scores,
        )
        for path, status in done
    )
    write_report(
        page,
        cases,
        tally=tally,
        model={name: readable(str(value)) for name, value in model.items()},
        failures=[(readable(path), readable(status.error)) for path, status in batch if status.error is not None],
        skipped=Counter(readable(status.skipped) for _, status in batch if status.skipped is not None),
        assessed=any(status.scores is not None for _, status in done),
        summary=summary,
    )


def _notes(store: Store, files: Mapping[str, Path], unlisted: int) -> Iterator[str]:
    if store.replaced:
        yield f"Replaced the outputs of {counted(store.replaced, 'scan')}, whose file, spacing or model changed."
    if store.renamed:
        yield f"Numbered the outputs of {counted(store.renamed, 'scan')}, as other files already had their names."
    if unlisted:
        yield f"Kept the masks of {counted(unlisted, 'other scan')} from earlier runs; these results do not list them."
    if store.archive:
        yield f"Moved earlier results to {readable(store.archive)}."
    for name, path in files.items():
        if path.name != name:
            yield f"Wrote {path.name}, as the folder holds a {name} that BUS-Net did not write."
