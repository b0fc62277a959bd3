"""Simulates the error rates, coverage and power of the verdicts: `python -m benchmarks.calibration`."""

from itertools import product
from typing import NamedTuple

import numpy as np

from analysis.evaluation.intervals import compute_model_interval
from analysis.evaluation.jackknife import Sample
from analysis.hypothesis_testing.paired_differences import PairedDifferences, pair_arms
from analysis.hypothesis_testing.sequential_test import (
    SIGNIFICANT_VERDICTS,
    build_stages,
    run_sequential_test,
)
from analysis.run_store.manifest import InterimAnalysis
from benchmarks.figures import update_pages
from benchmarks.result_files import Table, write_result
from search_spaces.loader import read_budgets
from search_spaces.metric_specs import (
    compute_aare,
    compute_accuracy,
    compute_mae,
    compute_mse,
    compute_pearson,
)
from sweep.config.factorial import sample_factorial_design


class Design(NamedTuple):
    """A simulated hypothesis whose arms are identical."""

    schedule: list[InterimAnalysis]
    comparison_count: int = 1
    divergence_rate: float = 0.0


class ErrorRates(NamedTuple):
    """The fraction of runs with a false verdict, and the fraction whose interval contains the true effect."""

    false_verdict_rate: float
    coverage: float


class VarianceComponents(NamedTuple):
    """The standard deviations of a classifier's margin on an image, by source of variation."""

    search_sd: float
    training_sd: float
    image_sd: float


DIVERGENCE_DROP = 30
"""How far a diverged seed's metric lies below the other seeds' mean, in their standard deviations."""
SIX_SEEDS = build_stages(6, None)
QUICK_SCHEDULE = build_stages(read_budgets()["quick"].seeds, read_budgets()["quick"].max_seeds)
DESIGNS = {
    "6 seeds": Design(SIX_SEEDS),
    "3 seeds": Design(build_stages(3, None)),
    "6 seeds, 4 comparisons": Design(SIX_SEEDS, comparison_count=4),
    "6 seeds, up to 24": Design(build_stages(6, 24)),
    "6 seeds, 10% diverge": Design(SIX_SEEDS, divergence_rate=0.1),
    "6 seeds, 50% diverge": Design(SIX_SEEDS, divergence_rate=0.5),
    "3 seeds, 50% diverge": Design(build_stages(3, None), divergence_rate=0.5),
}
EFFECT_MIXTURES = ((5, 0), (5, 5, 0, 0), (1, 1, 1, 0), (1.01, 1.01, 1.01, 1.01))
"""The true effects of a hypothesis's comparisons, in standard deviations, for an equivalence margin of 1."""
FACTORS = {"tested": [0, 1], "second": [-1, 1], "third": [-1, 1], "fourth": [-1, 0, 1]}
IMAGE_COUNTS = (30, 100, 500)
VARIANCE_COMPONENTS = {
    "search, training and images": VarianceComponents(0.15, 0.15, 0.6),
    "mostly the images": VarianceComponents(0.02, 0.02, 0.6),
    "search and training only": VarianceComponents(0.3, 0.3, 0.0),
}
FORMULAS = {
    "MSE": compute_mse,
    "MAE": compute_mae,
    "AARE": compute_aare,
    "Pearson's r": compute_pearson,
    "accuracy": compute_accuracy,
}
BLOCK_COUNTS = (5, 8, 10)
FRAMES_PER_BLOCK = 40
BLOCK_LOSS_SAMPLERS = {
    "normal": lambda rng, count: abs(rng.normal(1, 0.25, count)),
    "exponential": lambda rng, count: rng.exponential(1, count),
    "lognormal": lambda rng, count: rng.lognormal(-0.5, 1, count),
}
"""Each draws the mean squared errors of `count` blocks, from a distribution with mean 1."""


def run_single_test(differences, schedule, margin=0.0, resolution=0.0):
    """Test per-seed `differences` as the only member of their family, without a test sample."""
    return run_sequential_test([PairedDifferences(differences, margin, resolution)], schedule)[0]


def is_any_significant(results):
    return any(result.verdict in SIGNIFICANT_VERDICTS for result in results)


def simulate_seeds(rng, shape, divergence_rate):
    """Draw standard normal metric values, each of which diverges with probability `divergence_rate`."""
    return np.where(rng.random(shape) < divergence_rate, -DIVERGENCE_DROP, rng.normal(size=shape))


def measure_false_verdict_rate(design, run_count):
    """Return the fraction of runs of `design` in which any comparison is supported or refuted."""
    shape = run_count, design.comparison_count + 1, design.schedule[-1].seed_count
    has_false_verdict = []
    for arm, *baselines in simulate_seeds(np.random.default_rng(0), shape, design.divergence_rate):
        comparisons = [PairedDifferences(arm - baseline) for baseline in baselines]
        has_false_verdict.append(is_any_significant(run_sequential_test(comparisons, design.schedule)))
    return np.mean(has_false_verdict)


def measure_mixture_errors(effects, margin, run_count):
    """Return the family-wise error rate and the lowest coverage of comparisons with true `effects`."""
    effects = np.array(effects)
    noise = np.random.default_rng(5).normal(size=(run_count, len(effects), QUICK_SCHEDULE[-1].seed_count))
    runs = [
        run_sequential_test(
            [PairedDifferences(differences, margin) for differences in family], QUICK_SCHEDULE
        )
        for family in effects[:, None] + noise
    ]
    verdicts = np.array([[result.verdict for result in results] for results in runs])
    is_false = (
        ((verdicts == "supported") & (effects <= 0))
        | ((verdicts == "refuted") & (effects >= 0))
        | ((verdicts == "equivalent") & (abs(effects) > margin))
    )
    _, lows, highs = np.array([[result.effect for result in results] for results in runs]).transpose(2, 0, 1)
    is_covered = (lows <= effects) & (effects <= highs)
    return ErrorRates(is_false.any(axis=1).mean(), is_covered.mean(axis=0).min())


def measure_coverage(divergence_rate, run_count):
    """Return the coverage of the interval from 6 seeds, if only one arm's seeds diverge."""
    rng, shape = np.random.default_rng(1), (run_count, 6)
    differences = simulate_seeds(rng, shape, divergence_rate) - simulate_seeds(rng, shape, 0)
    return _measure_errors(differences, -DIVERGENCE_DROP * divergence_rate, SIX_SEEDS).coverage


def measure_power(effect, schedule, run_count):
    """Return the power for an `effect`, which is in standard deviations of the paired difference."""
    runs = np.random.default_rng(2).normal(effect, 1, (run_count, schedule[-1].seed_count))
    return np.mean([run_single_test(differences, schedule).verdict == "supported" for differences in runs])


def measure_search_errors(search_sd, effect, run_count, *, shares_search, schedule=QUICK_SCHEDULE):
    """Return the error rates if each search selects the best of four trials by a noisy score.

    Args:
        search_sd: The standard deviation of the effect over trials' settings, relative to that over training
            runs.
        effect: The true mean effect.
        run_count: The number of simulated runs.
        shares_search: Whether all seeds use the first search's winner.
        schedule: The interim analyses.
    """
    rng = np.random.default_rng(3)
    shape = run_count, schedule[-1].seed_count, 4
    qualities, trial_effects = rng.normal(size=shape), rng.normal(0, search_sd, shape)
    winners = (qualities + rng.normal(size=shape)).argmax(axis=-1, keepdims=True)
    winner_effects = np.take_along_axis(trial_effects, winners, -1)[..., 0]
    if shares_search:
        winner_effects = winner_effects[:, :1]
    return _measure_errors(effect + winner_effects + rng.normal(size=shape[:2]), effect, schedule)


def measure_interaction_errors(run_count):
    """Return the error rates for a crossed factor that has interactions but no main effect."""
    rng, seed_count = np.random.default_rng(4), QUICK_SCHEDULE[-1].seed_count

    def simulate_difference(seed):
        jobs = sample_factorial_design(FACTORS, seed)
        tested, second, third, fourth = (np.array([job[name] for job in jobs]) for name in FACTORS)
        means = 5 * second + 3 * second * third + 2 * tested * (second + third * fourth)
        values = means + rng.normal(size=len(jobs))
        return values[tested == 1].mean() - values[tested == 0].mean()

    differences = [simulate_difference(seed) for seed in range(run_count * seed_count)]
    return _measure_errors(np.reshape(differences, (run_count, seed_count)), 0, QUICK_SCHEDULE)


def _measure_errors(runs, effect, schedule):
    results = [run_single_test(differences, schedule) for differences in runs]
    false_verdicts = ("refuted",) if effect > 0 else SIGNIFICANT_VERDICTS
    return ErrorRates(
        np.mean([result.verdict in false_verdicts for result in results]),
        np.mean([result.effect.low <= effect <= result.effect.high for result in results]),
    )


def pair_predictions(sample, arm_predictions, baseline_predictions, margin=0.0):
    """Return the arm's metric on `sample` minus the baseline's. Predictions are seeds × images."""
    sides = arm_predictions, baseline_predictions
    values = [sample.formula(predictions, sample.labels) for predictions in sides]
    influences = [sample.compute_influences(predictions) for predictions in sides]
    return pair_arms(sample, 1, values, influences, margin)


def simulate_classifiers(rng, image_count, components, seed_count, arm_count=2, advantage=0.0):
    """Return whether each model is correct, as arms × seeds × images. `advantage` favors the first arm.

    Each seed's search selects the best of three trials by a noisy score. Each arm has a random effect on each
    image.
    """
    trials = rng.normal(size=(arm_count, seed_count, 3))
    winners = (trials + rng.normal(size=trials.shape)).argmax(axis=-1, keepdims=True)
    margins = (
        rng.normal(0.8, 1, image_count)
        + components.search_sd * np.take_along_axis(trials, winners, -1)
        + rng.normal(0, components.training_sd, (arm_count, seed_count, 1))
        + rng.normal(0, components.image_sd, (arm_count, 1, image_count))
        + rng.normal(0, 0.3, (arm_count, seed_count, image_count))
    )
    margins[0] += advantage
    return margins > 0


def measure_verdict_rates(
    image_count, components, run_count, schedule=QUICK_SCHEDULE, arm_count=2, advantage=0.0
):
    """Return the fractions of runs with a significant verdict: by our test, and by a t-test over seeds alone.

    All arms are compared with the last, as in the `methods` study. The t-test is not corrected for their
    number.
    """
    rng, seed_count = np.random.default_rng(6), schedule[-1].seed_count
    sample = Sample(compute_accuracy, np.ones(image_count), np.arange(image_count), is_fraction=True)
    outcomes = []
    for _ in range(run_count):
        *arms, baseline = simulate_classifiers(rng, image_count, components, seed_count, arm_count, advantage)
        comparisons = [pair_predictions(sample, arm, baseline, margin=0.01) for arm in arms]
        joint_results = run_sequential_test(comparisons, schedule)
        seed_results = [
            run_single_test(paired.differences, schedule, paired.margin, resolution=1 / image_count)
            for paired in comparisons
        ]
        outcomes.append([is_any_significant(joint_results), is_any_significant(seed_results)])
    return np.mean(outcomes, axis=0)


def simulate_drive(rng, block_count, loss_distribution):
    """Return each frame's true angle, prediction error and block. Angles and errors both vary by block."""
    blocks = np.repeat(np.arange(block_count), FRAMES_PER_BLOCK)
    angles = rng.normal(size=block_count)[blocks] + rng.normal(size=len(blocks))
    error_scales = np.sqrt(BLOCK_LOSS_SAMPLERS[loss_distribution](rng, block_count))
    return angles, error_scales[blocks] * rng.normal(size=len(blocks)), blocks


def measure_block_coverage(formula, block_count, loss_distribution, run_count):
    """Return the coverage of 95% intervals over blocks: for one model, and for a paired difference.

    The second model's errors are 0.7 times the first's, so the difference is as skewed as the losses. For
    accuracy, a prediction is correct if its error is below 1.5.
    """
    rng = np.random.default_rng(7)

    def simulate_two_models(count):
        angles, errors, blocks = simulate_drive(rng, count, loss_distribution)
        if formula is compute_accuracy:
            sample = Sample(formula, np.ones(len(blocks)), blocks, is_fraction=True)
            return sample, abs(errors) < 1.5, abs(0.7 * errors) < 1.5
        return Sample(formula, angles, blocks), angles + errors, angles + 0.7 * errors

    population, first, second = simulate_two_models(50_000)
    true_value = formula(first, population.labels)
    true_effect = true_value - formula(second, population.labels)
    is_covered = []
    for _ in range(run_count):
        sample, first, second = simulate_two_models(block_count)
        interval = compute_model_interval(first, sample)
        paired = pair_predictions(sample, np.tile(first, (6, 1)), np.tile(second, (6, 1)))
        effect = run_sequential_test([paired], SIX_SEEDS)[0].effect
        is_covered.append(
            [interval.low <= true_value <= interval.high, effect.low <= true_effect <= effect.high]
        )
    return np.mean(is_covered, axis=0)


def build_sampling_tables(run_count):
    """Run the simulations that have a test sample. Parentheses hold the rate of a t-test over seeds alone."""

    def format_rates(rates):
        return "{:.1%} ({:.1%})".format(*rates)

    false_verdicts = [["simulated variance", *(f"{count} images" for count in IMAGE_COUNTS)]]
    single_analysis_rates = []
    for name, components in VARIANCE_COMPONENTS.items():
        rates = [measure_verdict_rates(count, components, run_count) for count in IMAGE_COUNTS]
        false_verdicts.append([name, *map(format_rates, rates)])
        single_analysis_rates += [
            measure_verdict_rates(count, components, run_count, SIX_SEEDS)[0] for count in IMAGE_COUNTS
        ]

    components = VARIANCE_COMPONENTS["search, training and images"]
    ten_arm_rates = measure_verdict_rates(500, components, run_count, SIX_SEEDS, arm_count=11)
    other_designs = [
        ["design", "false verdicts"],
        ["one analysis at 6 seeds, the worst of the cases above", f"{max(single_analysis_rates):.1%}"],
        ["10 equal arms against one baseline, on 500 images", format_rates(ten_arm_rates)],
    ]

    power = [["test images", "power"]]
    for image_count in (100, 360, 900, 2000):
        rate, _ = measure_verdict_rates(image_count, components, run_count // 4, advantage=0.25)
        power.append([f"{image_count:,}", f"{rate:.0%}"])

    block_coverage = [["metric", *(f"{count} blocks" for count in BLOCK_COUNTS)]]
    for name, formula in FORMULAS.items():
        cells = []
        for block_count in BLOCK_COUNTS:
            coverages = [
                measure_block_coverage(formula, block_count, distribution, run_count)
                for distribution in BLOCK_LOSS_SAMPLERS
            ]
            cells.append("{:.1%}, {:.1%}".format(*np.min(coverages, axis=0)))
        block_coverage.append([name, *cells])
    return {
        "false_verdicts": false_verdicts,
        "other_designs": other_designs,
        "power": power,
        "block_coverage": block_coverage,
    }


def build_seed_tables(run_count):
    """Run the simulations that have seeds and no test sample."""
    search_variance = [
        [
            "search sd / training sd",
            "one search per seed: false verdicts",
            "coverage",
            "one shared search: false verdicts",
            "coverage",
        ]
    ]
    for search_sd in (0.5, 1, 2):
        per_seed = measure_search_errors(search_sd, 0, run_count, shares_search=False)
        shared = measure_search_errors(search_sd, 0, run_count, shares_search=True, schedule=SIX_SEEDS)
        search_variance.append([str(search_sd), *(f"{rate:.1%}" for rate in (*per_seed, *shared))])

    rates = {name: measure_false_verdict_rate(design, run_count) for name, design in DESIGNS.items()}
    for effects in EFFECT_MIXTURES:
        name = f"a Holm family with the true effects {effects} and a margin of 1"
        rates[name] = measure_mixture_errors(effects, 1, run_count).false_verdict_rate
    name = "a crossed setting with no main effect, and interactions of twice the training sd"
    rates[name] = measure_interaction_errors(run_count).false_verdict_rate
    seed_designs = [["design", "false verdicts"], *([name, f"{rate:.1%}"] for name, rate in rates.items())]

    divergence_coverage = [["divergence rate of one arm", "coverage, with 6 seeds"]]
    for rate in (0, 0.05, 0.2):
        divergence_coverage.append([f"{rate:.0%}", f"{measure_coverage(rate, run_count):.0%}"])

    seed_power = [["effect / training sd", "maximum seeds", "power"]]
    for effect, schedule in product((0.5, 1, 2), (SIX_SEEDS, QUICK_SCHEDULE, build_stages(6, 24))):
        seed_power.append(
            [str(effect), str(schedule[-1].seed_count), f"{measure_power(effect, schedule, run_count):.1%}"]
        )
    return {
        "search_variance": search_variance,
        "seed_designs": seed_designs,
        "divergence_coverage": divergence_coverage,
        "seed_power": seed_power,
    }


def main():
    tables = build_sampling_tables(run_count=2000) | build_seed_tables(run_count=10_000)
    for name, (header, *rows) in tables.items():
        print(f"{name}\n\n{Table(header, rows)}\n")
    write_result("calibration", "python -m benchmarks.calibration", tables)
    update_pages()


if __name__ == "__main__":
    main()
