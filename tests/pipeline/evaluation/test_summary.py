import json

import numpy as np
import pytest
from scipy import stats

from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.evaluation.summary import describe, summarise


def row(predicted, actual, spacing=None, **about):
    """Scores for masks that mark the first so many pixels of a line."""
    masks = [(np.arange(100) < length).astype(np.uint8)[None, None] for length in (predicted, actual)]
    return score_case(*masks, spacing) | about


@pytest.fixture
def rows():
    return [
        row(10, 10, (0.1, 0.1), source="A", patient="1", diagnosis="Malignant"),
        row(0, 10, source="A", patient="1", diagnosis="malignant"),
        row(10, 30, source="A", patient="2", diagnosis="benign"),
        row(0, 0, source="B", patient="1", diagnosis="normal"),
        row(0, 0, source="B", patient="1"),
        row(0, 0, source="B", patient=""),
        row(5, 0, source="B"),
    ]


def test_lesions_and_normal_scans_are_summed_up_apart(rows):
    overall = summarise(rows)["overall"]
    expected = {"scans": 7, "patients": 5, "with_lesion": 3, "malignant": 2, "calibrated": 1, "normal": 4}
    expected |= {"dice": 0.5, "found": 2 / 3, "found_malignant": 0.5, "normal_marked": 0.25, "hd95_mm": 0}
    assert {key: overall[key] for key in expected} == pytest.approx(expected)


def test_each_source_has_its_own_figures_and_none_for_an_empty_group(rows):
    sources = json.loads(json.dumps(summarise(rows), allow_nan=False))["sources"]
    assert (sources["A"]["dice"], sources["A"]["normal_marked"]) == (0.5, None)
    assert (sources["B"]["dice"], sources["B"]["normal_marked"]) == (None, 0.25)
    assert sources["B"]["intervals"]["dice"] is None
    assert sources["A"]["intervals"]["found_malignant"] is None, "one patient gives no interval"


def test_no_rows():
    summary = json.loads(json.dumps(summarise([]), allow_nan=False))
    assert (summary["overall"]["scans"], summary["overall"]["dice"], summary["sources"]) == (0, None, {})
    assert "normal scans" in describe(summary)


def test_intervals_agree_with_scipy():
    rows = [row(length, 100) for length in np.random.default_rng(0).integers(0, 100, 80)]
    expected = stats.bootstrap([[r["dice"] for r in rows]], np.mean, method="percentile", random_state=0)
    assert summarise(rows)["overall"]["intervals"]["dice"] == pytest.approx(expected.confidence_interval, abs=0.005)


def test_more_scans_of_the_same_patients_do_not_narrow_an_interval():
    rows = [row(length, 100, patient=length) for length in range(0, 100, 4)]
    once = summarise(rows)["overall"]["intervals"]["dice"]
    assert summarise(rows[::-1] * 9)["overall"]["intervals"]["dice"] == pytest.approx(once)
    strangers = summarise([r | {"patient": None} for r in rows * 9])["overall"]["intervals"]["dice"]
    assert np.ptp(strangers) == pytest.approx(np.ptp(once) / 3, rel=0.15)


def test_intervals_repeat_and_can_be_left_out(rows):
    summary = summarise(rows)
    assert summarise(iter(rows)) == summary
    del summary["overall"]["intervals"]
    assert summarise(rows, intervals=False)["overall"] == summary["overall"]


def test_the_table_has_a_column_for_each_source(rows):
    lines = [line.split() for line in describe(summarise(rows, intervals=False)).splitlines()]
    assert lines[0] == ["all", "A", "B"]
    assert ["Dice", "0.500", "0.500", "-"] in lines
    assert ["normal", "marked", "25.0%", "-", "25.0%"] in lines
    assert "25.0% (0.0-100.0)" in describe(summarise(rows))


def test_the_table_leaves_out_what_adds_nothing(rows):
    table = describe(summarise(rows[1:3]))
    assert table.splitlines()[0].split() == ["all"]
    assert "mm" not in table
