"""Ensemble averaging, and the rules that read its cross-validation on training labels."""

from dataclasses import replace

import numpy as np
import pytest

from analysis.evaluation.labels import FOLD_COUNT, TrainingLabels
from analysis.evaluation.sample_index import SampleIndex
from analysis.model_selection.assessment import compare_predictions
from analysis.model_selection.calibration import apply_temperature, estimate_temperature, fit_temperature
from analysis.model_selection.ensemble import CrossValidation, EnsembleModel, MemberOutputs, average_members
from analysis.model_selection.semi_supervised import beats_constant_out_of_fold, select_with_labels
from search_spaces.task_types import TASK_TYPE_SPECS

CLASSIFICATION = TASK_TYPE_SPECS["classification"]
IMAGES = np.arange(60)
LABELS = TrainingLabels(values=(IMAGES % 3).astype(float), folds=IMAGES % FOLD_COUNT)


def make_model(error_count):
    """Return a classifier that is wrong on the first `error_count` of `LABELS`, also out of fold."""
    predictions = (IMAGES + (error_count > IMAGES)) % 3
    probabilities = 0.1 + 0.7 * np.eye(3)[predictions]
    return EnsembleModel(
        methods=[f"{error_count} errors"],
        keys=[],
        is_semi_supervised=False,
        target_outputs=probabilities,
        target_predictions=predictions,
        test_predictions=np.empty(0),
        source_predictions=np.empty(0),
        cross_validation=CrossValidation(IMAGES, probabilities, LABELS.values),
        metrics={},
    )


def test_each_label_is_cross_validated_by_the_seeds_that_held_it_out():
    labels = TrainingLabels(values=np.array([0.1, 0.2, 0.3, np.nan]), folds=np.array([1, 2, 3, -1]))
    members = [
        MemberOutputs(np.full(4, float(seed)), np.full(2, -seed), seed, is_semi_supervised=True)
        for seed in (1, 2, 1 + FOLD_COUNT, 4)
    ]
    outputs = average_members(members, labels, is_classification=False)
    assert outputs.target.tolist() == [3.5] * 4 and outputs.source.tolist() == [-3.5] * 2
    assert [array.tolist() for array in outputs.cross_validation] == [[0, 1], [(1 + 7) / 2, 2], [0.1, 0.2]]


def test_label_free_members_are_cross_validated_on_every_label_of_a_class():
    labels = TrainingLabels(values=np.array([0.0, -1.0, 1.0]), folds=np.arange(3))
    probabilities = np.random.default_rng(0).dirichlet([1, 1], (2, 3))
    members = [MemberOutputs(target, source=target) for target in probabilities]
    cross_validation = average_members(members, labels, is_classification=True).cross_validation
    assert cross_validation.indices.tolist() == [0, 2]
    assert cross_validation.outputs == pytest.approx(probabilities.mean(axis=0)[[0, 2]])


@pytest.mark.parametrize(
    ("label_free_errors", "semi_supervised_errors", "expected"),
    [
        pytest.param(10, 5, "5 errors", id="labels help"),
        pytest.param(0, 3, "3 errors", id="z = 1.76"),
        pytest.param(0, 4, "0 errors", id="z = 2.05"),
        pytest.param(None, 50, "50 errors", id="no label-free model"),
        pytest.param(40, None, "40 errors", id="as good as the constant"),
        pytest.param(41, None, None, id="worse than the constant"),
    ],
)
def test_selection_with_labels(label_free_errors, semi_supervised_errors, expected):
    label_free, semi_supervised = (
        None if count is None else make_model(count) for count in (label_free_errors, semi_supervised_errors)
    )
    selected = select_with_labels(
        CLASSIFICATION, LABELS, label_free=label_free, semi_supervised=semi_supervised
    )
    assert (selected.methods[0] if selected else None) == expected


@pytest.mark.parametrize(("error_count", "expected"), [(20, True), (38, False)])
def test_out_of_fold_predictions_must_beat_the_constant_significantly(error_count, expected):
    assert beats_constant_out_of_fold(CLASSIFICATION, make_model(error_count).cross_validation) == expected


def test_differences_are_reported_for_the_fallback_and_the_farthest_method():
    others = {f"{count} errors": make_model(count).target_predictions for count in (6, 30, 12)}
    differences = compare_predictions(CLASSIFICATION, make_model(0).target_predictions, others, "6 errors")
    assert differences == {"6 errors": 0.1, "30 errors": 0.5}


@pytest.mark.parametrize("temperature", [0.5, 2.5])
def test_known_temperature_is_recovered(temperature):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(5, 0.3), 4000)
    labels = (rng.random((4000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    miscalibrated = apply_temperature(probabilities, 1 / temperature)
    assert fit_temperature(miscalibrated, labels) == pytest.approx(temperature, rel=0.1)


def test_temperature_is_one_without_labels():
    no_labels = CrossValidation(np.empty(0, int), np.empty((0, 3)), np.empty(0))
    assert estimate_temperature(replace(make_model(0), cross_validation=no_labels), None) == 1


def test_errors_on_images_from_distinct_clusters_count_less_for_a_semi_supervised_model():
    rng, clusters = np.random.default_rng(0), np.arange(1200) % 60
    sample_index = SampleIndex({"rows": np.arange(1200), "points": rng.normal(np.eye(60)[clusters], 0.05)})
    assert sample_index.estimate_randomness(IMAGES) < 0.05
    assert sample_index.estimate_randomness(rng.permutation(1200)[:200]) > 0.8
    overconfident = make_model(24)
    assert estimate_temperature(overconfident, sample_index) > 1
    assert estimate_temperature(replace(overconfident, is_semi_supervised=True), sample_index) < 1
