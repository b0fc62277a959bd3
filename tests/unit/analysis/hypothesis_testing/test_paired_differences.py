"""The sequential test over seeds and test units together, against McNemar's exact test and simulation."""

import numpy as np
import pytest
from scipy import stats

from analysis.evaluation.jackknife import Sample
from analysis.hypothesis_testing.sequential_test import build_stages, run_sequential_test
from benchmarks import calibration
from benchmarks.calibration import SIX_SEEDS, pair_predictions
from search_spaces.metric_specs import compute_accuracy, compute_mse


def run_discordance_test(wins, losses, unit_count, copies=1, schedule=SIX_SEEDS):
    """Test six identical seeds. Only the arm is correct on `wins` units, only the baseline on `losses`."""
    arm, baseline = np.ones((2, 6, unit_count))
    baseline[:, :wins] = 0
    arm[:, wins : wins + losses] = 0
    unit_ids = np.arange(unit_count).repeat(copies)
    sample = Sample(compute_accuracy, np.ones(len(unit_ids)), unit_ids, is_fraction=True)
    paired = pair_predictions(
        sample, arm.repeat(copies, axis=1), baseline.repeat(copies, axis=1), margin=0.01
    )
    return run_sequential_test([paired], schedule)[0]


@pytest.mark.parametrize("unit_count", [31, 500])
def test_two_discordant_units_are_test_limited(unit_count):
    result = run_discordance_test(2, 0, unit_count, schedule=build_stages(6, 12))
    assert result.verdict == "inconclusive" and result.p_value >= 0.5
    assert result.test_limited and not result.needs_more_seeds and result.seeds_needed is None


@pytest.mark.parametrize(("unit_count", "copies"), [(31, 1), (500, 1), (500, 3)])
def test_identical_seeds_agree_with_mcnemars_exact_test(unit_count, copies):
    for wins in range(1, 21):
        for losses in range(min(wins, 10)):
            exact_p_value = stats.binomtest(wins, wins + losses).pvalue
            if run_discordance_test(wins, losses, unit_count, copies).verdict == "supported":
                assert exact_p_value <= 0.05, (wins, losses)
            else:
                assert exact_p_value > 0.02, (wins, losses)


def test_duplicates_count_as_one_unit():
    expected = list(run_discordance_test(2, 0, 31).effect)
    assert list(run_discordance_test(2, 0, 31, copies=10).effect) == pytest.approx(expected, abs=0.005)
    assert run_discordance_test(0, 0, 100, copies=10).verdict == "inconclusive"
    assert run_discordance_test(0, 0, 1000).verdict == "equivalent"


def test_too_few_units_give_no_interval_and_no_verdict():
    result = run_discordance_test(4, 0, 4, copies=100)
    assert result.verdict == "inconclusive" and result.test_limited
    assert result.effect.mean == 1 and np.isnan(result.effect.low)


def test_projected_seed_count_accounts_for_the_test_sample():
    sample = Sample(compute_mse, np.zeros(400), np.arange(400))
    unit_effects = 0.5 * stats.zscore(np.random.default_rng(0).normal(size=400))

    def run_test(seed_count):
        seed_effects = 0.4 * stats.zscore(np.arange(seed_count), ddof=1)
        losses = 10.15 + seed_effects[:, None] + unit_effects
        paired = pair_predictions(sample, losses**0.5, np.full_like(losses, 10**0.5))
        return run_sequential_test([paired], build_stages(seed_count, None))[0]

    seed_count = run_test(6).seeds_needed
    assert run_test(seed_count - 1).verdict == "inconclusive"
    assert run_test(seed_count).verdict == "supported"


@pytest.mark.parametrize(
    ("image_count", "scenario"), [(30, "search, training and images"), (500, "mostly the images")]
)
def test_false_verdict_rate_holds_where_a_t_test_over_seeds_fails(image_count, scenario):
    components = calibration.VARIANCE_COMPONENTS[scenario]
    rate, seeds_only_rate = calibration.measure_verdict_rates(image_count, components, run_count=300)
    assert rate <= 0.05 and seeds_only_rate > 0.2


def test_power_grows_with_the_test_sample():
    components = calibration.VARIANCE_COMPONENTS["search, training and images"]
    small_power, _ = calibration.measure_verdict_rates(50, components, run_count=60, advantage=0.4)
    large_power, _ = calibration.measure_verdict_rates(900, components, run_count=60, advantage=0.4)
    assert small_power < 0.5 and large_power > 0.9
    assert run_discordance_test(12, 0, 500).verdict == "supported"
