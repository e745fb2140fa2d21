import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from busnet.pipeline.datasets import Case, DatasetError, assign_splits


def case(n, patient=None, lesion=True, split=None, source="a"):
    return Case(Path(f"{n}.png"), (), source, str(n if patient is None else patient), split, has_lesion=lesion)


def data_sets(splits):
    scans = st.tuples(st.integers(0, 9), st.booleans(), st.sampled_from(splits), st.sampled_from("ab"))
    return st.lists(scans, min_size=2, max_size=30).map(lambda rows: [case(n, *row) for n, row in enumerate(rows)])


def groups(cases, split=None, lesion=False):
    return {c.group for c in cases if split in (None, c.split) and (c.has_lesion or not lesion)}


@settings(max_examples=150)
@given(data_sets([None]) | data_sets(["train", None]), st.integers(0, 5))
def test_small_sets_are_split_by_patient_with_a_lesion_on_each_side(cases, seed):
    if len(groups(cases)) == 1:
        with pytest.raises(DatasetError, match="another to validate on"):
            assign_splits(cases, seed=seed)
        return
    result = assign_splits(cases, seed=seed)
    assert [c.image for c in result] == [c.image for c in cases]
    assert groups(result, "train") and groups(result, "val")
    assert not groups(result, "train") & groups(result, "val")
    assert bool(groups(result, "train", lesion=True)) == bool(groups(cases, lesion=True))
    assert bool(groups(result, "val", lesion=True)) == (len(groups(cases, lesion=True)) > 1)
    assert set(assign_splits(random.Random(seed).sample(cases, len(cases)), seed=seed)) == set(result)
    assert assign_splits(result, seed=seed + 1) == result


@settings(max_examples=100)
@given(data_sets(["train", "val", "test", None]))
def test_given_splits_stay_and_never_leak(cases):
    cases += [case(n, split="train") for n in (100, 101)]
    result = assign_splits(cases)
    assert {c for c in cases if c.split in ("val", "test")} <= set(result)
    assert {c for c in result if c.split == "test"} <= set(cases)
    assert not groups(result, "train") & (groups(result, "val") | groups(result, "test"))


def test_a_fifth_of_every_stratum_is_val_and_the_seed_matters():
    cases = [case(n, lesion=n % 4 > 0, source="ab"[n >= 100]) for n in range(300)]
    val = Counter((c.source, c.has_lesion) for c in assign_splits(cases) if c.split == "val")
    assert val == {("a", True): 15, ("a", False): 5, ("b", True): 30, ("b", False): 10}
    assert assign_splits(cases, seed=1) != assign_splits(cases)


def test_an_unsplit_set_pooled_with_a_split_one_gets_its_own_val():
    split = [case(n, split="val" if n < 2 else "train") for n in range(10)]
    result = assign_splits(split + [case(n, source="clinic") for n in range(10, 20)])
    assert result[:10] == split
    assert Counter(c.split for c in result[10:]) == {"train": 8, "val": 2}


@given(data_sets(["train", "val", "test", None]), st.integers(2, 5))
def test_every_scan_outside_test_is_validated_in_one_fold(cases, folds):
    cases += [case(100 + n) for n in range(folds)]
    validated = defaultdict(int)
    for fold in range(folds):
        result = assign_splits(cases, fold=fold, folds=folds)
        assert [c for c in result if c.split == "test"] == [c for c in cases if c.split == "test"]
        assert not groups(result, "train") & (groups(result, "val") | groups(result, "test"))
        assert groups(result, "val", lesion=True)
        for c in result:
            validated[c.image] += c.split == "val"
    assert all(validated[c.image] == (c.group not in groups(cases, "test")) for c in cases)


@pytest.mark.parametrize(("fold", "folds"), [(0, 4), (2, 2), (-1, 2), (0, 1), (None, 2), (0, None), (0, 10**12)])
def test_impossible_folds_are_refused(fold, folds):
    with pytest.raises(DatasetError, match="folds"):
        assign_splits([case(n) for n in range(3)], fold=fold, folds=folds)
