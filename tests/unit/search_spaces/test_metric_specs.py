"""The metrics' formulas, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from search_spaces import metric_specs
from search_spaces.task_types import TASK_TYPE_SPECS


def test_regression_metrics_match_reference_implementations():
    labels, predictions = np.random.default_rng(0).normal(size=(2, 50))
    mae = metrics.mean_absolute_error(labels, predictions)
    assert metric_specs.compute_mse(predictions, labels) == pytest.approx(
        metrics.mean_squared_error(labels, predictions)
    )
    assert metric_specs.compute_mae(predictions, labels) == pytest.approx(mae)
    assert metric_specs.compute_aare(predictions, labels) == pytest.approx(mae / abs(labels).mean())
    assert metric_specs.compute_pearson(predictions, labels) == pytest.approx(
        stats.pearsonr(predictions, labels).statistic
    )


def test_constant_predictions_have_aare_one_and_correlation_zero():
    labels = np.random.default_rng(0).normal(size=50)
    assert metric_specs.compute_aare(np.zeros(50), labels) == 1
    assert metric_specs.compute_pearson(np.full(50, 0.1), labels) == 0


@pytest.mark.parametrize("class_count", [2, 10])
def test_kappa_matches_scikit_learn(class_count):
    rng = np.random.default_rng(0)
    first = rng.integers(class_count, size=200)
    second = np.where(rng.random(200) < 0.6, first, 0)
    assert metric_specs.compute_kappa(first, second) == pytest.approx(
        metrics.cohen_kappa_score(first, second)
    )


def test_kappa_of_a_single_class_is_zero():
    assert metric_specs.compute_kappa(np.ones(9, int), np.ones(9, int)) == 0


@pytest.mark.parametrize("name", TASK_TYPE_SPECS)
def test_task_types_name_only_defined_metrics(name):
    task_type = TASK_TYPE_SPECS[name]
    assert all(metric_specs.METRIC_SPECS[metric].formula for metric in task_type.target_metrics)
    assert set(task_type.default_metrics) <= set(task_type.target_metrics)
    assert task_type.source_metric == f"source-{task_type.target_metrics[0]}"
    assert task_type.source_metric in metric_specs.METRIC_SPECS
