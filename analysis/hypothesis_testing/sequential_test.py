"""A group sequential test of paired differences, with the Holm correction within each family of tests."""

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from analysis.evaluation.intervals import ALPHA, Estimate, Interval
from analysis.hypothesis_testing.paired_differences import PairedDifferences, estimate_effect
from analysis.run_store.manifest import InterimAnalysis

MAX_PROJECTED_SEEDS = 1000

Verdict = Literal[
    "supported", "refuted", "equivalent", "inconclusive", "unlearnt", "stuck", "unmeasured", "pending"
]
SIGNIFICANT_VERDICTS = ("supported", "refuted")


class TestResult(NamedTuple):
    """The outcome of one comparison on one metric.

    Attributes:
        verdict: See docs/concepts/statistics.md.
        effect: The mean paired difference, with its interval.
        p_value: The smallest error rate at which the interval excludes 0.
        seed_count: The number of seeds at the last interim analysis that tested it.
        level: The confidence level of `effect`.
        seeds_needed: If it is inconclusive, the projected number of seeds that would decide it.
        needs_more_seeds: Whether it is inconclusive, and a later interim analysis could decide it.
        test_limited: Whether it is inconclusive, and the test sample is too small for any number of seeds to
            decide it.
    """

    verdict: Verdict
    effect: Interval = Interval(np.nan)
    p_value: float = np.nan
    seed_count: int = 0
    level: float = np.nan
    seeds_needed: int | None = None
    needs_more_seeds: bool = False
    test_limited: bool = False


def build_stages(seed_count: int, max_seed_count: int | None) -> list[InterimAnalysis]:
    """Return interim analyses whose seed counts double from `seed_count` up to `max_seed_count`.

    Alpha weights are proportional to the squared seed count. As with the O'Brien-Fleming boundary, the last
    analysis keeps most of the error rate. With `max_seed_count=None` there is a single analysis.
    """
    max_seed_count = max_seed_count or seed_count
    counts = [seed_count]
    while counts[-1] < max_seed_count:
        counts.append(min(2 * counts[-1], max_seed_count))
    total_weight = sum(count**2 for count in counts)
    return [InterimAnalysis(count, count**2 / total_weight) for count in counts]


def run_sequential_test(
    comparisons: Sequence[PairedDifferences],
    schedule: Sequence[InterimAnalysis],
    *,
    uses_holm_correction: bool = True,
    families: Sequence[Collection[int]] = (),
) -> list[TestResult]:
    """Test each comparison at every interim analysis until one decides it.

    The tests of a family split `ALPHA` equally, and a significant test releases its part to the others (Holm
    1979). A test in several families gets the smallest of its error rates, so each family-wise error rate
    holds.

    Args:
        comparisons: The paired differences. A comparison is skipped at analyses for which it has too few
            seeds.
        schedule: The interim analyses, in order.
        uses_holm_correction: False keeps the initial error rates, which is the Bonferroni correction.
        families: Sets of indices into `comparisons`, which together hold every index. By default there is one
            family.

    Returns:
        One result per comparison.
    """
    families = families or [range(len(comparisons))]
    results = [TestResult("pending", seed_count=schedule[0].seed_count)] * len(comparisons)
    significant: set[int] = set()
    for analysis in schedule:
        tested_alphas: dict[int, float] = {}
        while True:
            for index, alpha in _allocate_alpha(families, significant).items():
                is_undecided = results[index].verdict in ("pending", "inconclusive")
                has_seeds = len(comparisons[index].differences) >= analysis.seed_count
                if is_undecided and has_seeds and tested_alphas.get(index) != alpha:
                    results[index] = _run_interim_analysis(comparisons[index], analysis, schedule[-1], alpha)
                    tested_alphas[index] = alpha
            now_significant = {
                index for index, result in enumerate(results) if result.verdict in SIGNIFICANT_VERDICTS
            }
            if not uses_holm_correction or now_significant == significant:
                break
            significant = now_significant
    return results


def _allocate_alpha(families: Sequence[Collection[int]], significant: set[int]) -> dict[int, float]:
    """Return the error rate of each test that is not yet significant."""
    alphas: dict[int, float] = {}
    for family in families:
        remaining = set(family) - significant
        for index in remaining:
            alphas[index] = min(alphas.get(index, ALPHA), ALPHA / len(remaining))
    return alphas


def _run_interim_analysis(
    paired: PairedDifferences, analysis: InterimAnalysis, final_analysis: InterimAnalysis, alpha: float
) -> TestResult:
    seed_count = analysis.seed_count
    estimate = estimate_effect(paired, seed_count)
    error = estimate.sampling_error
    if paired.sample and error is None:
        return TestResult("inconclusive", Interval(estimate.mean), seed_count=seed_count, test_limited=True)
    variability = max(estimate.seed_sd, error.extra_influence if error else 0)
    if variability <= 1e-12 * abs(estimate.mean):
        return TestResult("stuck", Interval(estimate.mean), seed_count=seed_count)

    interim_alpha, final_alpha = alpha * analysis.alpha_weight, alpha * final_analysis.alpha_weight
    effect = estimate.compute_interval(interim_alpha)
    result = TestResult(
        verdict=_classify_effect(effect, paired.margin),
        effect=effect,
        p_value=estimate.compute_p_value(),
        seed_count=seed_count,
        level=1 - interim_alpha,
    )
    if result.verdict != "inconclusive":
        return result
    if _is_test_limited(estimate, paired.margin, final_alpha):
        return result._replace(test_limited=True)
    return result._replace(
        seeds_needed=_project_seed_count(estimate, paired.margin, final_alpha),
        needs_more_seeds=analysis != final_analysis,
    )


def _classify_effect(effect: Interval, margin: float) -> Verdict:
    if effect.low > 0:
        return "supported"
    if effect.high < 0:
        return "refuted"
    return "equivalent" if -margin <= effect.low and effect.high <= margin else "inconclusive"


def _is_test_limited(estimate: Estimate, margin: float, alpha: float) -> bool:
    """Return whether unlimited seeds cannot decide it, even if the mean moves by one standard error."""
    if estimate.sampling_error is None:
        return False
    limit = estimate.project_to(10**12)
    below, above = limit.compute_half_width(alpha, side=-1), limit.compute_half_width(alpha, side=1)
    standard_error = estimate.seed_sd / math.sqrt(estimate.seed_count)
    lowest_mean, highest_mean = estimate.mean - standard_error, estimate.mean + standard_error
    may_exclude_zero = highest_mean > below or lowest_mean < -above
    may_fit_margin = max(lowest_mean, below - margin) <= min(highest_mean, margin - above)
    return not (may_exclude_zero or may_fit_margin)


def _project_seed_count(estimate: Estimate, margin: float, alpha: float) -> int:
    """Return the fewest seeds that decide the test if the mean and the variance components do not change."""

    def is_decided(seed_count: int) -> bool:
        effect = estimate.project_to(seed_count).compute_interval(alpha)
        return _classify_effect(effect, margin) != "inconclusive"

    counts = range(estimate.seed_count + 1, max(MAX_PROJECTED_SEEDS, estimate.seed_count + 1))
    return counts.start + bisect_left(counts, True, key=is_decided)
