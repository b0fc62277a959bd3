"""The conditions that a verdict needs, and the families that share an error rate."""

import numpy as np
import pytest
from scipy import stats

from analysis.hypothesis_testing.families import ArmKey, ComparisonKey, find_families, group_hypotheses
from analysis.hypothesis_testing.sequential_test import build_stages
from analysis.hypothesis_testing.verdicts import ComparisonData, compute_verdicts, finalize_result
from search_spaces.metric_specs import METRIC_SPECS

THREE_SEEDS = build_stages(3, None)
SEPARATED_VALUES = np.array([[0.90, 0.92, 0.91], [0.50, 0.51, 0.52]])


def make_comparison(values=SEPARATED_VALUES, metric="stability", **fields):
    return ComparisonData(metric=METRIC_SPECS[metric], values=np.array(values), **fields)


def make_key(method, baseline=ArmKey("source-only"), task="digits"):  # noqa: B008 - ArmKey is immutable.
    return ComparisonKey(task, "accuracy", 0.01, ArmKey(method), baseline)


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        (make_comparison(), "supported"),
        (make_comparison(metric="distance"), "refuted"),
        (make_comparison(SEPARATED_VALUES[:, :2]), "pending"),
        (make_comparison(has_learned=None), "pending"),
        (make_comparison(has_learned=False), "unlearnt"),
        (make_comparison([[0.9, np.nan, 0.9], [0.5, 0.5, 0.5]]), "unmeasured"),
        (make_comparison([[1, 0.9995, 1], [0.9999, 1, 1]]), "stuck"),
        (make_comparison([[1, 1, 1], [0.50, 0.51, 0.52]]), "supported"),
    ],
)
def test_verdict_needs_seeds_learning_labels_and_an_unsaturated_metric(comparison, expected):
    assert compute_verdicts([comparison], THREE_SEEDS)[0].verdict == expected


def test_untestable_comparison_keeps_its_part_of_the_error_rate():
    _, result = compute_verdicts([make_comparison(has_learned=False), make_comparison()], THREE_SEEDS)
    expected = stats.ttest_rel(*SEPARATED_VALUES).confidence_interval(1 - 0.05 / 2)
    assert result.effect[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("planned_seed_count", "expected"), [(3, "inconclusive"), (6, "pending")])
def test_inconclusive_result_is_pending_while_more_seeds_are_planned(planned_seed_count, expected):
    (result,) = compute_verdicts([make_comparison([[0.7, 0.4, 0.6], [0.5, 0.5, 0.5]])], build_stages(3, 6))
    result = finalize_result(result, planned_seed_count=planned_seed_count, has_diverged_seed=False)
    assert result.verdict == expected and result.needs_more_seeds


@pytest.mark.parametrize(
    ("seed_count", "has_diverged_seed", "expected"),
    [(2, True, "inconclusive"), (2, False, "supported"), (3, True, "supported")],
)
def test_two_seeds_with_divergence_give_no_verdict(seed_count, has_diverged_seed, expected):
    (result,) = compute_verdicts([make_comparison()], build_stages(seed_count, None))
    result = finalize_result(result, planned_seed_count=seed_count, has_diverged_seed=has_diverged_seed)
    assert result.verdict == expected


def test_step_matched_baseline_belongs_to_the_same_family():
    plain = make_key("dann")
    longer = make_key("adda", ArmKey("source-only", steps=("source-only.steps=800",)))
    retuned = make_key("mcc", ArmKey("source-only", settings=("source-only.lr=0.1",)))
    families = find_families([{plain}, {longer}, {retuned}])
    assert families[:3] == [{plain}, {longer}, {retuned}]
    assert sorted(families[3:], key=len) == [{retuned}, {plain, longer}]


def test_hypotheses_are_grouped_transitively_by_baseline_and_task():
    hypotheses = [
        {make_key("dann")},
        {make_key("mcc", ArmKey("adda"))},
        {make_key("dann", task="photos")},
        {make_key("coral"), make_key("coral", ArmKey("adda"))},
    ]
    assert sorted(group_hypotheses(hypotheses)) == [[0, 1, 3], [2]]
