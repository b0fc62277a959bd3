"""The sequential test over seeds alone, against SciPy, Holm's procedure and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from analysis.evaluation.intervals import Estimate
from analysis.hypothesis_testing import sequential_test
from analysis.hypothesis_testing.paired_differences import PairedDifferences
from analysis.hypothesis_testing.sequential_test import build_stages, run_sequential_test
from benchmarks import calibration
from benchmarks.calibration import SIX_SEEDS, run_single_test

RUN_COUNT = 1500
TOLERANCE = 3 * (0.05 * 0.95 / RUN_COUNT) ** 0.5
"""Three standard errors of a simulated rate of 5%."""


@pytest.fixture
def skip_root_finding(monkeypatch):
    """Skip the p-value and the projected seed count. They take most of a simulation's time, and decide no verdict."""
    monkeypatch.setattr(Estimate, "compute_p_value", lambda estimate: np.nan)
    monkeypatch.setattr(sequential_test, "_project_seed_count", lambda *arguments: None)


def make_unit_noise(seed_count):
    """Return values with mean 0 and sample standard deviation 1."""
    return stats.zscore(np.arange(seed_count), ddof=1)


def assert_nominal_error_rates(errors):
    assert errors.false_verdict_rate <= 0.05 + TOLERANCE
    assert errors.coverage >= 0.95 - TOLERANCE


@given(st.integers(3, 30), st.integers(1, 6), st.integers(0, 1000))
def test_interval_and_p_value_match_paired_t_test(seed_count, comparison_count, seed):
    arm, baseline = np.random.default_rng(seed).normal(size=(2, seed_count))
    expected = stats.ttest_rel(arm, baseline)
    comparisons = [PairedDifferences(arm - baseline)] * comparison_count
    result = run_sequential_test(comparisons, build_stages(seed_count, None))[0]
    assert result.effect[1:] == pytest.approx(
        tuple(expected.confidence_interval(1 - 0.05 / comparison_count))
    )
    assert result.p_value == pytest.approx(expected.pvalue)


@given(st.integers(2, 6), st.integers(0, 1000), st.booleans())
def test_rejections_match_holm_or_bonferroni(comparison_count, seed, uses_holm_correction):
    rng = np.random.default_rng(seed)
    differences = rng.normal(rng.uniform(-2.5, 2.5, (comparison_count, 1)), 1, (comparison_count, 6))
    p_values = stats.ttest_1samp(differences, 0, axis=1).pvalue
    divisors = np.arange(comparison_count, 0, -1) if uses_holm_correction else comparison_count
    rejection_count = np.cumprod(np.sort(p_values) < 0.05 / divisors).sum()
    results = run_sequential_test(
        [PairedDifferences(row) for row in differences], SIX_SEEDS, uses_holm_correction=uses_holm_correction
    )
    is_rejected = [result.verdict != "inconclusive" for result in results]
    assert is_rejected == list(stats.rankdata(p_values) <= rejection_count)


def test_comparison_in_two_families_gets_the_smaller_error_rate():
    comparisons = [PairedDifferences(make_unit_noise(6))] * 5
    results = run_sequential_test(comparisons, SIX_SEEDS, families=[[0, 1], [1, 2, 3, 4]])
    assert [1 - result.level for result in results] == pytest.approx([0.05 / 2] + [0.05 / 4] * 4)


@pytest.mark.parametrize(
    ("effect", "margin", "expected"),
    [(1, 0, "supported"), (-1, 0, "refuted"), (0, 1, "equivalent"), (0, 0, "inconclusive")],
)
def test_verdict_depends_on_effect_and_margin(effect, margin, expected):
    assert run_single_test(effect + make_unit_noise(6) / 100, SIX_SEEDS, margin).verdict == expected


def test_too_few_seeds_are_pending():
    assert run_single_test(make_unit_noise(5), SIX_SEEDS).verdict == "pending"


@pytest.mark.parametrize(("image_count", "expected"), [(1, "inconclusive"), (30, "supported")])
def test_resolution_bounds_the_standard_deviation_of_identical_seeds(image_count, expected):
    differences = np.full(3, image_count / 59)
    assert run_single_test(differences, build_stages(3, None), 0.01, resolution=1 / 59).verdict == expected


@pytest.mark.parametrize("difference", [0, 0.1])
def test_identical_seeds_without_resolution_are_stuck(difference):
    assert run_single_test(np.full(6, difference), SIX_SEEDS, margin=0.1).verdict == "stuck"


@pytest.mark.parametrize(("effect", "expected"), [(1, True), (5, False)])
def test_only_inconclusive_comparisons_need_more_seeds(effect, expected):
    result = run_single_test(effect + make_unit_noise(6), build_stages(6, 12), margin=0.01)
    assert result.needs_more_seeds == expected


def test_seed_counts_double_and_alpha_weights_sum_to_one():
    schedule = build_stages(5, 33)
    assert [analysis.seed_count for analysis in schedule] == [5, 10, 20, 33]
    assert sum(analysis.alpha_weight for analysis in schedule) == pytest.approx(1)


def test_projected_seed_count_is_the_smallest_that_decides():
    def run_test(seed_count):
        return run_single_test(0.3 + make_unit_noise(seed_count), build_stages(seed_count, None))

    seed_count = run_test(6).seeds_needed
    assert run_test(seed_count - 1).verdict == "inconclusive"
    assert run_test(seed_count).verdict == "supported"


@pytest.mark.parametrize("effects", calibration.EFFECT_MIXTURES[1::2])
@pytest.mark.usefixtures("skip_root_finding")
def test_holm_correction_keeps_the_family_wise_error_rate(effects):
    assert_nominal_error_rates(calibration.measure_mixture_errors(effects, 1, RUN_COUNT))


@pytest.mark.parametrize("design", calibration.DESIGNS)
@pytest.mark.usefixtures("skip_root_finding")
def test_identical_arms_keep_the_false_verdict_rate(design):
    assert calibration.measure_false_verdict_rate(calibration.DESIGNS[design], RUN_COUNT) <= 0.05 + TOLERANCE


@pytest.mark.usefixtures("skip_root_finding")
def test_coverage_is_nominal():
    assert calibration.measure_coverage(0, RUN_COUNT) == pytest.approx(0.95, abs=TOLERANCE)


@pytest.mark.usefixtures("skip_root_finding")
def test_rare_divergence_in_one_arm_breaks_coverage():
    assert calibration.measure_coverage(0.05, RUN_COUNT) < 0.7


@pytest.mark.usefixtures("skip_root_finding")
def test_power_grows_with_effect_and_seeds():
    assert calibration.measure_power(2, SIX_SEEDS, RUN_COUNT) > 0.95
    fixed_power = calibration.measure_power(1, SIX_SEEDS, 300)
    assert calibration.measure_power(1, build_stages(6, 24), 300) > fixed_power + 0.3


@pytest.mark.parametrize("effect", [0, 1])
@pytest.mark.usefixtures("skip_root_finding")
def test_intervals_cover_search_variance_only_with_a_search_per_seed(effect):
    assert_nominal_error_rates(calibration.measure_search_errors(2, effect, RUN_COUNT, shares_search=False))
    shared = calibration.measure_search_errors(2, effect, RUN_COUNT, shares_search=True, schedule=SIX_SEEDS)
    assert shared.false_verdict_rate > 0.1 and shared.coverage < 0.5


@pytest.mark.usefixtures("skip_root_finding")
def test_interactions_do_not_bias_a_crossed_factor():
    assert_nominal_error_rates(calibration.measure_interaction_errors(RUN_COUNT))
