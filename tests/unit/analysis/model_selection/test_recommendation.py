"""Search objectives and label-free selection rules."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from analysis.model_selection.objectives import WORST_SCORE, score_curve
from analysis.model_selection.recommendation import (
    Candidate,
    compute_combined_score,
    compute_consensus_score,
    has_dominant_class,
    select_by_consensus,
)
from search_spaces.task_types import TASK_TYPE_SPECS

CLASSIFICATION, REGRESSION = TASK_TYPE_SPECS["classification"], TASK_TYPE_SPECS["regression"]


@pytest.mark.parametrize(
    ("objective", "expected"), [("infomax", 0.2), ("source-mse", -0.3), ("consensus", 0.4)]
)
def test_objective_reads_its_value_with_higher_as_better(objective, expected):
    curve = [{"infomax": 0.2, "source-mse": 0.3, "neighbours": 0.4, "rejected": False}]
    assert score_curve(objective, curve) == [expected]


def test_rejected_missing_and_non_finite_values_get_the_worst_score():
    rows = [{"infomax": 1.0, "rejected": True}, {}, {"infomax": math.nan}, {"infomax": math.inf}]
    assert score_curve("infomax", [{"rejected": False} | row for row in rows]) == [WORST_SCORE] * 4


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        pytest.param({"a": 0.8, "b": 0.76, "c": 0.74, "source-only": 0.5}, ["a", "b"], id="near the best"),
        pytest.param({"a": 0.8, "b": 0.76, "source-only": 0.75}, ["a"], id="clearly above the fallback"),
        pytest.param({"a": 0.8, "source-only": 0.79}, ["source-only"], id="too near the fallback"),
        pytest.param({"source-only": 1.0, "a": 1.0}, ["source-only"], id="tie at full agreement"),
        pytest.param({"source-only": 0.9, "linear-probe": 0.5}, ["source-only"], id="second fallback adapts"),
        pytest.param({"a": 0.3, "b": 0.2, "c": 0.1}, ["a", "b"], id="no fallback"),
        pytest.param({"source-only": 0.1}, ["source-only"], id="only the fallback"),
        pytest.param({}, [], id="no candidate"),
    ],
)
def test_consensus_selection(scores, expected):
    candidates = [Candidate(name, score) for name, score in scores.items()]
    assert select_by_consensus(candidates, ["linear-probe", "source-only"]) == expected


@pytest.mark.parametrize(("score", "expected"), [(0.69, "source-only"), (0.71, "a")])
def test_dominant_class_raises_the_required_score(score, expected):
    candidates = [Candidate("a", score), Candidate("source-only", 0.1, has_dominant_class=True)]
    assert select_by_consensus(candidates, ["source-only"]) == [expected]


def test_dominant_class_needs_a_strict_majority():
    assert has_dominant_class(np.array([0, 0, 0, 1, 2]))
    assert not has_dominant_class(np.array([0, 0, 1, 2]))


def test_ensemble_members_share_the_best_candidates_input():
    candidates = [Candidate("a", 0.8, uses_features=True), Candidate("b", 0.8), Candidate("c", 0.8, True)]
    assert select_by_consensus(candidates, []) == ["a", "c"]


def test_consensus_score_is_the_lower_of_neighbor_and_seed_agreement():
    rng = np.random.default_rng(0)
    seeds = np.where(rng.random((3, 200)) < 0.7, np.arange(200) % 4, 0)
    seed_agreement = (cohen_kappa_score(seeds[0], seeds[1]) + cohen_kappa_score(seeds[1], seeds[2])) / 2
    assert compute_consensus_score(CLASSIFICATION, 0.99, seeds) == pytest.approx(seed_agreement)
    assert compute_consensus_score(CLASSIFICATION, 0.01, seeds) == 0.01


def test_combined_score_adds_agreement_with_the_majority_vote():
    pool = np.array([[0, 1, 2, 2], [0, 1, 1, 2], [1, 0, 1, 2]])
    assert compute_combined_score(CLASSIFICATION, 0.5, pool[:1], pool) == 0.5 + 0.25 * 3 / 4


def test_combined_score_adds_correlation_with_the_median():
    pool = np.random.default_rng(0).normal(size=(5, 30))
    correlation = stats.pearsonr(pool[0], np.median(pool, axis=0)).statistic
    assert compute_combined_score(REGRESSION, 0.5, pool[:1], pool) == pytest.approx(0.5 + 0.1 * correlation)
