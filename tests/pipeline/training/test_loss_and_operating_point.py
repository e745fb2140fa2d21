import numpy as np
import pytest
import torch
from scipy.special import expit, logit
from torch.distributions import Bernoulli, kl_divergence

from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.training.loss import TEMPERATURE, LesionLoss
from busnet.pipeline.training.operating_point import MISS_COST, NEUTRAL_DECISION, SMOOTHING, best_cut, fit_decision
from busnet.pipeline.training.validation import figures_of


def test_the_loss_minds_a_miss_and_a_false_mark():
    target = torch.zeros(2, 1, 96, 96)
    target[0, :, 8:24, 8:24] = 1
    right, loss = 20 * target - 10, LesionLoss()
    false_mark = right.clone()
    false_mark[1, :, 80:84, 80:84] = 5
    assert loss(right, target) < 0.01
    assert loss(false_mark, target) > 0.3
    assert loss(torch.full_like(right, -10), target) > 1
    assert loss(right[1:], target[1:]) < 0.01


def test_a_teacher_adds_its_softened_divergence():
    logits, taught = 6 * torch.randn(2, 2, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    mask, loss = (taught > 0).float(), LesionLoss()
    divergence = kl_divergence(Bernoulli(logits=taught / TEMPERATURE), Bernoulli(logits=logits / TEMPERATURE)).mean()
    added = loss(logits, torch.cat([mask, taught], dim=1)) - loss(logits, mask)
    assert added.item() == pytest.approx(TEMPERATURE**2 * divergence.item(), rel=1e-4)


def test_confidence_recovers_a_known_law():
    random = np.random.default_rng(0)
    peaks = random.uniform(0, 12, 4000)
    true = random.random(4000) < expit(0.8 * peaks - 4)
    rows = [{"has_lesion": is_true, "peaks": [(peak, is_true)]} for peak, is_true in zip(peaks, true, strict=True)]
    decision = fit_decision(rows, NEUTRAL_DECISION)
    assert (decision["slope"], decision["intercept"]) == pytest.approx((0.8, -4), rel=0.1)
    assert decision["min_confidence"] < 0.5, "a miss costs more than a false mark"


def test_the_cut_falls_between_false_and_true_peaks():
    rows = [{"has_lesion": true, "peaks": [(8.0 if true else 2.0, true)]} for true in (True, False) * 20]
    decision = fit_decision(rows, NEUTRAL_DECISION)
    assert 3 < (logit(decision["min_confidence"]) - decision["intercept"]) / decision["slope"] < 6
    assert fit_decision(rows[:6], NEUTRAL_DECISION) == NEUTRAL_DECISION


def test_the_cut_is_steady_across_small_validation_sets():
    random = np.random.default_rng(0)
    sets = ([*random.normal(11, 4, 76), *random.normal(0, 4, 40)] for _ in range(100))
    cuts = [best_cut([{"has_lesion": n < 76, "peaks": [(peak, n < 76)]} for n, peak in enumerate(p)]) for p in sets]
    # Where the costs of two Gaussians balance. The logistic step widens both, which leans towards finding lesions.
    variance = 4**2 + (SMOOTHING * np.hypot(4, 11 * np.sqrt(76 * 40) / 116) * np.pi) ** 2 / 3
    assert np.mean(cuts) == pytest.approx(11 / 2 - variance / 11 * np.log(MISS_COST), abs=0.3)
    assert np.std(cuts) < 0.7


def test_weights_that_are_only_shy_score_as_they_will_once_calibrated():
    lesion, nothing = np.ones((1, 4, 4), np.uint8), np.zeros((1, 4, 4), np.uint8)
    shy = {**score_case(nothing, lesion), "peaks": [(-2.0, True)], "dice_if_marked": 0.9}
    normal = {**score_case(nothing, nothing), "peaks": [(-4.5, False)], "dice_if_marked": None}
    assert figures_of([shy, normal] * 10)["val/score"] == 0
    assert figures_of([shy, normal] * 10, recut=True)["val/score"] == pytest.approx(0.9)
