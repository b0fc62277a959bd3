"""The sentences on a model follow from its assessment."""

import numpy as np
import pytest

from analysis.evaluation.intervals import Interval
from analysis.evaluation.labels import EvaluationSet
from analysis.model_selection.assessment import ClassGallery, ModelAssessment
from analysis.report.model_description import describe_model


def describe(labels=(), is_random_sample=True, **fields):
    indices = np.arange(len(labels))
    defaults = {
        "classes": ["cat", "dog"],
        "evaluation_set": EvaluationSet(indices, np.array(labels, float), indices, is_random_sample),
        "seen_count": 0,
        "intervals": {},
        "galleries": [],
        "outlier_fraction": None,
        "differences": {},
    }
    return " ".join(describe_model(ModelAssessment(**defaults | fields)))


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        (Interval(0.7, 0.6, 0.8), "Always predicting dog does as well: it scores 75.0%"),
        (Interval(0.8, 0.7, 0.9), "Always predicting dog may do as well: it scores 75.0%"),
    ],
)
def test_majority_class_within_interval_is_reported(accuracy, expected):
    assert expected in describe([0, 1, 1, 1], intervals={"accuracy": accuracy})


def test_model_above_majority_class_gets_only_its_interval():
    assert describe([0, 1, 1, 1], intervals={"accuracy": Interval(0.9, 0.8, 1.0)}) == (
        "On 4 labelled images that neither trained nor chose it, its accuracy is 90.0% "
        "(95% interval 80.0% to 100.0%)."
    )


def test_regression_is_compared_with_the_median():
    text = describe([1, 2, 6], classes=[], intervals={"mean absolute error": Interval(2.0, 1.0, 3.0)})
    assert "Always predicting 2 does as well: it scores 1.67" in text


@pytest.mark.parametrize(
    ("is_random_sample", "expected"), [(False, "not drawn at random"), (True, "needs 5")]
)
def test_missing_interval_is_explained(is_random_sample, expected):
    text = describe([0, 1], is_random_sample, intervals={"accuracy": Interval(1.0)})
    assert expected in text and "95%" not in text


def test_model_without_labels_is_described_by_shift_and_disagreement():
    galleries = [ClassGallery("cat", 0.6, 0.55, [], []), ClassGallery("dog", 0.1, 0.4, [], [])]
    text = describe(galleries=galleries, outlier_fraction=0.3, differences={"graph": 0.12}, is_fallback=True)
    assert "unknown" in text and "30% of the target's images lie unusually far" in text
    assert "dog 10% against 40% and cat 60% against 55%" in text
    assert "from graph on 12% of the target's images" in text and "fallback baseline" in text
