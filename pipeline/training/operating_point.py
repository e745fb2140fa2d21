"""Fitting, on the validation scans, what a confidence means and how much of it a mark needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from busnet.transforms.decide import FAINTEST_PEAK

#: For weights that have not been calibrated.
NEUTRAL_DECISION = {"threshold": 0.4, "min_confidence": 0.25, "slope": 1.0, "intercept": 0.0}
#: With fewer scans or patches of either kind than this, a fit would be noise.
FEWEST = 10
#: A missed lesion counts as much as this many normal scans with a mark, each as a share of its kind.
MISS_COST = 6
#: How wide a scan's step from marked to unmarked is, as a share of the deviation of all scans' peaks.
SMOOTHING = 0.25


def fit_decision(rows: Sequence[Mapping[str, Any]], current: Mapping[str, float]) -> dict[str, float]:
    """`DecideLesionsd`'s settings for the validation `rows`, or `current` where they are too few to tell."""
    peaks, true = np.array([peak for row in rows for peak in row["peaks"]], float).reshape(-1, 2).T
    cut = best_cut(rows)
    if cut is None or min(true.sum(), (1 - true).sum()) < FEWEST:
        return dict(current)
    slope, intercept = _platt(peaks, true)
    if slope <= 0:
        return dict(current)
    min_confidence = float(np.clip(expit(slope * cut + intercept), 0.001, 0.999))
    fitted = {"min_confidence": min_confidence, "slope": slope, "intercept": intercept}
    return {**current, **{name: round(value, 4) for name, value in fitted.items()}}


def _platt(peaks: np.ndarray, true: np.ndarray) -> list[float]:
    """Logistic regression on Platt's softened targets, which keep the fit finite when the classes separate."""
    target = np.where(true > 0, (true.sum() + 1) / (true.sum() + 2), 1 / ((1 - true).sum() + 2))

    def loss(line: np.ndarray) -> float:
        logits = line[0] * peaks + line[1]
        return -float(np.mean(target * log_expit(logits) + (1 - target) * log_expit(-logits)))

    return minimize(loss, [1.0, 0.0]).x.tolist()


def best_cut(rows: Sequence[Mapping[str, Any]]) -> float | None:
    """The peak logit that best parts found lesions from marks on normal scans, with each scan's step smoothed."""
    found = [max((peak for peak, true in row["peaks"] if true), default=-np.inf) for row in rows if row["has_lesion"]]
    alarms = [max((peak for peak, _ in row["peaks"]), default=-np.inf) for row in rows if not row["has_lesion"]]
    if min(len(found), len(alarms)) < FEWEST:
        return None
    cuts = np.arange(FAINTEST_PEAK, 20, 0.1)[:, None]
    # A sharper step lets two or three scans place the cut, and it then does worse on other patients.
    blur = SMOOTHING * max(float(np.std(np.maximum(found + alarms, FAINTEST_PEAK))), 1)
    cost = MISS_COST * expit((cuts - found) / blur).mean(1) + expit((alarms - cuts) / blur).mean(1)
    return float(cuts[cost.argmin(), 0])
