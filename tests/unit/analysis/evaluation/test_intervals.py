"""The jackknife and the intervals of one model, against brute force, exact intervals and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from analysis.evaluation.intervals import (
    compute_balanced_accuracy_interval,
    compute_binomial_interval,
    compute_model_interval,
)
from analysis.evaluation.jackknife import Sample
from benchmarks import calibration
from search_spaces.metric_specs import (
    compute_aare,
    compute_accuracy,
    compute_mae,
    compute_mse,
    compute_pearson,
)


def make_accuracy_sample(labels, copies=1):
    unit_ids = np.arange(len(labels)).repeat(copies)
    return Sample(compute_accuracy, labels.repeat(copies), unit_ids, is_fraction=True)


@pytest.mark.parametrize("formula", [compute_mse, compute_mae, compute_aare, compute_pearson])
def test_influences_match_recomputing_the_metric_without_each_unit(formula):
    rng = np.random.default_rng(0)
    labels, unit_ids = rng.normal(size=60), 10 * rng.integers(0, 7, 60)
    predictions = labels + rng.normal(size=60)
    masks = [unit_ids != unit_id for unit_id in range(0, 70, 10)]
    replicates = np.array([formula(predictions[mask], labels[mask]) for mask in masks])
    influences = Sample(formula, labels, unit_ids).compute_influences(predictions)
    assert influences == pytest.approx((replicates.mean() - replicates) * 6 / 7)


def test_variance_components_match_two_way_anova():
    errors = np.random.default_rng(0).normal(size=(6, 20))
    sample = Sample(compute_mse, np.zeros(20), np.arange(20))
    sampling_error = sample.estimate_error(sample.compute_influences(errors))
    losses = errors**2
    residuals = losses - losses.mean(axis=0) - losses.mean(axis=1, keepdims=True) + losses.mean()
    assert sampling_error.variance == pytest.approx(stats.sem(losses.mean(axis=0)) ** 2)
    assert sampling_error.interaction_variance == pytest.approx((residuals**2).sum() / (5 * 19) / (6 * 20))


@given(st.integers(1, 200), st.floats(0, 1))
def test_binomial_interval_matches_scipy_and_has_nominal_coverage(count, probability):
    intervals = [compute_binomial_interval(successes / count, count) for successes in range(count + 1)]
    assert intervals[count // 2][1:] == pytest.approx(stats.binomtest(count // 2, count).proportion_ci())
    assert all(0 <= low <= mean <= high <= 1 for mean, low, high in intervals)
    covering_outcomes = [
        successes for successes, (_, low, high) in enumerate(intervals) if low <= probability <= high
    ]
    assert stats.binom.pmf(covering_outcomes, count, round(probability, 12)).sum() >= 0.95


def test_accuracy_interval_is_exact_and_duplicates_do_not_narrow_it():
    predictions, labels = (np.arange(40) < 31).astype(float), np.ones(40)
    exact = stats.binomtest(31, 40).proportion_ci()
    assert compute_model_interval(predictions, make_accuracy_sample(labels))[1:] == pytest.approx(exact)
    duplicated = compute_model_interval(predictions.repeat(10), make_accuracy_sample(labels, copies=10))
    assert exact.low - 0.06 < duplicated.low <= exact.low
    assert exact.high <= duplicated.high < exact.high + 0.06


def test_balanced_accuracy_matches_scikit_learn_and_duplicates_do_not_narrow_its_interval():
    labels, predictions = np.random.default_rng(0).choice(3, (2, 90), p=[0.6, 0.3, 0.1])
    single = compute_balanced_accuracy_interval(predictions, make_accuracy_sample(labels))
    duplicated = compute_balanced_accuracy_interval(predictions.repeat(20), make_accuracy_sample(labels, 20))
    assert single.mean == duplicated.mean == pytest.approx(balanced_accuracy_score(labels, predictions))
    assert duplicated.high - duplicated.low > 0.7 * (single.high - single.low)


@pytest.mark.parametrize("formula", [compute_mse, compute_aare, compute_pearson])
def test_intervals_over_eight_blocks_cover_skewed_losses(formula):
    assert calibration.measure_block_coverage(formula, 8, "lognormal", run_count=300).min() >= 0.93
