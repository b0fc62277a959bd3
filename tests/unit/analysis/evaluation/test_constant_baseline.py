"""The test of whether models beat the constant predictor."""

import numpy as np
import pytest

from analysis.evaluation.constant_baseline import beats_constant, correlates_with_labels, shows_learning
from search_spaces.task_types import TASK_TYPE_SPECS

CLASSIFICATION, REGRESSION = TASK_TYPE_SPECS["classification"], TASK_TYPE_SPECS["regression"]


@pytest.mark.parametrize(
    ("task_type", "image_count"), [(CLASSIFICATION, 60), (CLASSIFICATION, 300), (REGRESSION, 200)]
)
def test_random_predictions_rarely_pass(task_type, image_count):
    rng, pass_count = np.random.default_rng(0), 0
    for _ in range(100):
        labels, predictions = rng.integers(0, 5, (2, image_count))
        if task_type is REGRESSION:
            predictions = (
                2 + (predictions - 2) / 20
            )  # Close to the constant, so that its loss is often lower.
        pass_count += beats_constant(task_type, np.tile(predictions, (6, 1)), labels, constant=2)
    assert pass_count <= 1


@pytest.mark.parametrize(
    ("predictions", "labels", "expected"),
    [
        pytest.param(np.arange(200) < 4, np.arange(200) < 6, True, id="rare class"),
        pytest.param(np.array([0, 1, 0, 1]), np.array([0, 1, 0, 1]), True, id="four images"),
        pytest.param(np.zeros(200), np.arange(200) < 6, False, id="the constant"),
        pytest.param(np.ones(200), np.arange(200) < 110, False, id="a better constant"),
    ],
)
def test_classifier_must_depend_on_its_input(predictions, labels, expected):
    assert beats_constant(CLASSIFICATION, predictions[None], labels, constant=0) == expected


def test_regressor_with_the_wrong_scale_passes_unless_labels_are_shuffled():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=500)
    predictions = 3 * (labels + rng.normal(0, 2, (4, 500)))
    assert not beats_constant(REGRESSION, predictions, labels, constant=0)
    assert shows_learning(REGRESSION, predictions, labels, constant=0)
    assert not any(correlates_with_labels(predictions, rng.permutation(labels)) for _ in range(200))


def test_no_models_show_no_learning():
    assert not shows_learning(CLASSIFICATION, np.empty(0), np.arange(4), constant=0)
