"""Seeded splits that keep every group (a patient, with any near-duplicates) on one side."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from busnet.pipeline.datasets.case import Case, DatasetError

VAL_SHARE = 0.2

_Group = list[Case]


def assign_splits(
    cases: Iterable[Case], *, seed: int = 0, fold: int | None = None, folds: int | None = None
) -> list[Case]:
    """Return the cases, in their order, each with a split.

    Given splits stay. A fifth of the other scans go to val, stratified by source and by having a lesion; with no
    val given anywhere, the given train scans take part too. With `folds`, val is fold number `fold` (from 0) of
    everything but the given test scans. A scan that would carry an evaluated group into training is dropped.
    """
    cases = list(cases)
    if folds is None and fold is None:
        held_out = {case.group for case in cases if case.split in ("val", "test")}
        cases = [case for case in cases if case.split in ("val", "test") or case.group not in held_out]
        val = _choose_val(cases, seed)
    elif folds is None or fold is None or folds < 2 or not 0 <= fold < folds:
        raise DatasetError(
            f"Cross-validation needs 2 or more folds and a fold from 0 below that, not {fold} of {folds}."
        )
    else:
        held_out = {case.group for case in cases if case.split == "test"}
        cases = [case for case in cases if case.split == "test" or case.group not in held_out]
        val = _deal_folds([case for case in cases if case.split != "test"], seed, folds)[fold]
    result = [c if c.split == "test" else replace(c, split="val" if c.group in val else "train") for c in cases]
    counts = Counter(case.split for case in result)
    if not counts["train"] or not counts["val"]:
        groups = len({case.group for case in result if case.split != "test"})
        raise DatasetError(
            "Training needs one patient to learn from and another to validate on. Outside the test split there "
            f"{'is 1' if groups == 1 else f'are {groups}'}, with {counts['train']} scans for train and "
            f"{counts['val']} for val. Near-duplicate scans count as one patient."
        )
    return result


def _has_lesion(group: _Group) -> bool:
    return any(case.has_lesion for case in group)


def _strata(cases: Iterable[Case], seed: int) -> list[list[_Group]]:
    """Groups by stratum, those with lesions first, each in an order that only the seed and the patients decide."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)

    def rank(group: _Group) -> tuple[bytes, str]:
        return hashlib.sha256(ascii((seed, min(case.patient for case in group))).encode()).digest(), group[0].group

    strata = defaultdict(list)
    for group in sorted(groups.values(), key=rank):
        strata[not _has_lesion(group), min(case.source for case in group)].append(group)
    return [strata[key] for key in sorted(strata)]


def _choose_val(cases: list[Case], seed: int) -> set[str]:
    given = [case for case in cases if case.split == "val"]
    sources_with_val = {case.source for case in given}
    settled = {c.group for c in cases if c.split == "train" or c.source in sources_with_val} if given else set()
    strata = _strata((c for c in cases if c.split not in ("val", "test") and c.group not in settled), seed)

    val: list[_Group] = []
    train: list[_Group] = []
    owed = 0.0  # Carried from stratum to stratum, so that many small ones still add up to the share.
    for stratum in strata:
        owed += VAL_SHARE * sum(map(len, stratum))
        for group in stratum:
            if owed > len(group) / 2:
                val.append(group)
                owed -= len(group)
            else:
                train.append(group)

    def move_smallest(candidates: list[_Group], origin: list[_Group], target: list[_Group]) -> None:
        target.append(min(candidates, key=len))
        origin.remove(target[-1])

    settled_lesion = any(c.has_lesion and c.split in ("train", None) and c.group in settled for c in cases)
    if not settled_lesion and not any(map(_has_lesion, train)) and any(map(_has_lesion, val)):
        move_smallest(list(filter(_has_lesion, val)), val, train)
    lesions = list(filter(_has_lesion, train))
    if lesions and len(lesions) + settled_lesion > 1 and not any(map(_has_lesion, [given, *val])):
        move_smallest(lesions, train, val)
    if not given and not val and len(train) > 1:
        move_smallest([group for group in train if not _has_lesion(group)], train, val)
    return {case.group for group in (given, *val) for case in group}


def _deal_folds(cases: list[Case], seed: int, folds: int) -> list[set[str]]:
    if (groups := len({case.group for case in cases})) < folds:
        raise DatasetError(f"{folds} folds need {folds} patients outside the test split, but there are {groups}.")
    dealt: list[set[str]] = [set() for _ in range(folds)]
    totals = [0] * folds
    for stratum in _strata(cases, seed):
        counts = [0] * folds
        for group in sorted(stratum, key=len, reverse=True):
            emptiest = min(range(folds), key=list(zip(counts, totals, strict=True)).__getitem__)
            dealt[emptiest].add(group[0].group)
            counts[emptiest] += len(group)
            totals[emptiest] += len(group)
    return dealt
