"""The conditions that a verdict needs besides the sequential test, checked before and after it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.evaluation.intervals import Interval
from analysis.evaluation.jackknife import Sample
from analysis.hypothesis_testing.paired_differences import PairedDifferences, pair_arms
from analysis.hypothesis_testing.sequential_test import TestResult, run_sequential_test
from analysis.run_store.manifest import InterimAnalysis
from search_spaces.array_types import Array
from search_spaces.metric_specs import MetricSpec

SATURATION_TOLERANCE = 0.001
"""A metric is saturated if every seed of both arms is this close to one of its saturation values."""


@dataclass(frozen=True, kw_only=True)
class ComparisonData:
    """One metric of an arm and its baseline, on the seeds that both have finished.

    Attributes:
        metric: The metric's definition.
        values: 2 × seeds: the arm's values, then the baseline's. NaN where the metric cannot be measured.
        has_learned: Whether either arm beats the constant predictor, or None if that is not known yet.
        margin: The equivalence margin, in the metric's units.
        resolution: The metric's smallest step.
        sample: The test examples, or None for a metric that has no per-example values.
        influences: With a `sample`, the arm's and the baseline's jackknife influences, each seeds × units.
    """

    metric: MetricSpec
    values: Array
    has_learned: bool | None = True
    margin: float = 0.0
    resolution: float = 0.0
    sample: Sample | None = None
    influences: Sequence[Array] = ()


def compute_verdicts(
    comparisons: Sequence[ComparisonData],
    schedule: Sequence[InterimAnalysis],
    *,
    uses_holm_correction: bool = True,
    families: Sequence[Collection[int]] = (),
) -> list[TestResult]:
    """Return one result per comparison. The arguments are those of `run_sequential_test`.

    A comparison that cannot be tested is `pending`, `unlearnt`, `unmeasured` or `stuck`, and keeps its part
    of its families' error rate.
    """
    untestable_results = [_check_testable(data, schedule[0].seed_count) for data in comparisons]
    differences = [
        PairedDifferences(np.empty(0)) if result else _pair_differences(data)
        for data, result in zip(comparisons, untestable_results, strict=True)
    ]
    test_results = run_sequential_test(
        differences, schedule, uses_holm_correction=uses_holm_correction, families=families
    )
    return [untestable or tested for untestable, tested in zip(untestable_results, test_results, strict=True)]


def finalize_result(result: TestResult, *, planned_seed_count: int, has_diverged_seed: bool) -> TestResult:
    """Withhold a verdict that is premature or unreliable.

    Args:
        result: A result of `compute_verdicts`.
        planned_seed_count: The number of seeds that are planned for both arms.
        has_diverged_seed: Whether any of the seeds that `result` is based on diverged.
    """
    if result.verdict == "inconclusive" and planned_seed_count > result.seed_count:
        return TestResult("pending", seed_count=result.seed_count, needs_more_seeds=result.needs_more_seeds)
    # If both seeds of one arm diverge, the two differences are nearly equal and the interval is too narrow.
    if result.seed_count == 2 and has_diverged_seed and np.isfinite(result.effect.low):
        return result._replace(verdict="inconclusive")
    return result


def _check_testable(data: ComparisonData, first_seed_count: int) -> TestResult | None:
    """Return the result of a comparison that cannot be tested, or None if it can."""
    if data.values.shape[1] < first_seed_count or data.has_learned is None:
        return TestResult("pending", seed_count=first_seed_count)
    if not data.has_learned:
        return TestResult("unlearnt", seed_count=first_seed_count)
    if np.isnan(data.values).any():
        return TestResult("unmeasured")
    first_values = data.values[:, :first_seed_count]
    for bound in data.metric.saturation_values:
        if (abs(first_values - bound) <= SATURATION_TOLERANCE).all():
            differences = data.metric.sign * (first_values[0] - first_values[1])
            return TestResult("stuck", Interval(float(differences.mean())), seed_count=first_seed_count)
    return None


def _pair_differences(data: ComparisonData) -> PairedDifferences:
    if data.sample:
        return pair_arms(data.sample, data.metric.sign, list(data.values), data.influences, data.margin)
    differences = data.metric.sign * (data.values[0] - data.values[1])
    return PairedDifferences(differences, margin=data.margin, resolution=data.resolution)
