import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from busnet.pipeline.measurement import measure_lesions, outlines_of
from busnet.pipeline.measurement.linking import LONGEST_LAPSE, link_across_frames
from busnet.transforms.scan import Outline


def block(frame, left, width, confidence=0.8):
    return Outline(frame, left, 5, np.ones((10, width), bool), confidence)


def test_a_moving_lesion_is_one_and_is_measured_on_its_largest_frame():
    outlines = [block(frame, 4 * frame, 30 - abs(frame - 12), 0.5 + frame / 100) for frame in range(3, 25)]
    (lesion,) = measure_lesions(reversed(outlines))
    assert (lesion.largest_frame, lesion.box, lesion.confidence) == (12, (48, 5, 78, 15), 0.74)
    assert [lesion.as_record()[key] for key in ("first_frame", "last_frame", "frame_count")] == [3, 24, 22]


@pytest.mark.parametrize(("gap", "count"), [(LONGEST_LAPSE, 1), (LONGEST_LAPSE + 1, 2)])
def test_only_a_short_gap_is_bridged(gap, count):
    assert len(measure_lesions([block(0, 0, 10), block(1 + gap, 2, 10)])) == count


def test_overlapping_boxes_alone_link_nothing():
    upper = np.triu(np.ones((10, 10), bool))
    assert len(measure_lesions([Outline(0, 0, 0, upper, 1), Outline(1, 0, 0, ~upper, 1)])) == 2


@pytest.mark.parametrize("broken", [{0, 1}, {9, 10, 11}, {18, 19}, set(range(0, 20, 3))])
def test_a_lesion_that_falls_into_pieces_for_a_moment_stays_one(broken):
    outlines = [block(frame, 0, 30) for frame in set(range(20)) - broken]
    outlines += [block(frame, left, width) for frame in broken for left, width in ((0, 15), (17, 6), (25, 5))]
    (lesion,) = measure_lesions(outlines)
    assert (lesion.frames, len(lesion.outlines), lesion.width) == (list(range(20)), len(outlines), 30)


@pytest.mark.parametrize("touching", [{0, 1}, {9, 10, 11}, {18, 19}])
def test_two_lesions_that_touch_for_a_moment_stay_two(touching):
    apart = sorted(set(range(20)) - touching)
    outlines = [block(frame, 0, 30) for frame in touching]
    outlines += [block(frame, left, width) for frame in apart for left, width in ((0, 18), (20, 10))]
    larger, smaller = measure_lesions(outlines)
    assert (larger.frames, smaller.frames, smaller.box) == (list(range(20)), apart, (20, 5, 30, 15))


@given(st.integers(0, 9999))
def test_every_outline_ends_in_exactly_one_lesion(seed):
    outlines = outlines_of(np.random.default_rng(seed).random((14, 8, 12)) < 0.25)
    tracks = link_across_frames(outlines)
    assert sorted(id(outline) for track in tracks for outline in track) == sorted(map(id, outlines))
    assert all(np.all(np.diff([outline.frame for outline in track]) >= 0) for track in tracks)


def test_no_outlines():
    assert measure_lesions([]) == []
