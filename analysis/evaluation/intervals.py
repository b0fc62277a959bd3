"""Confidence intervals over seeds, over test units, and over both. See docs/concepts/statistics.md."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, stats

from analysis.evaluation.jackknife import Sample, SamplingError, compute_t_quantile
from search_spaces.array_types import Array
from search_spaces.metric_specs import FORMULA_RANGES, LOSS_FORMULAS, compute_accuracy

ALPHA = 0.05
MIN_P_VALUE = 1e-16


class Interval(NamedTuple):
    """A point estimate with its confidence limits. The limits are NaN if there is no valid interval."""

    mean: float
    low: float = np.nan
    high: float = np.nan


class Estimate(NamedTuple):
    """A mean over seeds. Seeds and test units are crossed random effects, and each adds to its error.

    Attributes:
        mean: The mean of the per-seed values.
        seed_sd: Their standard deviation.
        seed_count: Their number.
        sampling_error: The error over test units, if the metric has per-example values.
        scale_error: For a difference of losses, the sampling error of the logarithm of their sum.
        max_magnitude: The largest absolute value that the true mean can have.
    """

    mean: float
    seed_sd: float
    seed_count: int
    sampling_error: SamplingError | None = None
    scale_error: SamplingError | None = None
    max_magnitude: float = math.inf

    def compute_seed_half_width(self, alpha: float) -> float:
        """Return the half-width of the t-interval over seeds alone, at error rate `alpha`."""
        if self.seed_count < 2:
            return 0.0
        return compute_t_quantile(self.seed_count - 1, alpha) * self.seed_sd / math.sqrt(self.seed_count)

    def add_seed_error(self, unit_half_width: float, alpha: float) -> float:
        """Combine a half-width over units with that over seeds. The result is at least as large as either.

        Half-widths add in quadrature, so each keeps its own degrees of freedom, as in Banerjee's interval.
        Both contain the interaction of seeds and units, which is counted once.
        """
        error = self.sampling_error
        units_only = error.remove_interaction(unit_half_width, alpha) if error else unit_half_width
        return max(math.hypot(self.compute_seed_half_width(alpha), units_only), unit_half_width)

    def compute_half_width(self, alpha: float, side: int) -> float:
        """Return the distance to the interval's lower end (`side=-1`) or upper end (`side=1`)."""
        error = self.sampling_error
        unit_half_width = error.compute_half_width(alpha, side) if error else 0.0
        if self.scale_error and side * self.mean > 0:
            # A sample that misses rare large losses underestimates their sum and difference alike.
            growth = math.expm1(self.scale_error.compute_half_width(ALPHA))
            unit_half_width = max(unit_half_width, abs(self.mean) * growth)
        return self.add_seed_error(unit_half_width, alpha)

    def compute_interval(self, alpha: float) -> Interval:
        """Return the interval whose error rate is `alpha`."""
        low = self.mean - self.compute_half_width(alpha, side=-1)
        high = self.mean + self.compute_half_width(alpha, side=1)
        return clip_interval(Interval(self.mean, low, high), -self.max_magnitude, self.max_magnitude)

    def compute_p_value(self) -> float:
        """Return the smallest error rate at which the interval excludes 0."""
        side_towards_zero = -1 if self.mean > 0 else 1

        def compute_excess(log_alpha: float) -> float:
            return self.compute_half_width(math.exp(log_alpha), side_towards_zero) - abs(self.mean)

        if compute_excess(0) >= 0:
            return 1.0
        if compute_excess(math.log(MIN_P_VALUE)) <= 0:
            return MIN_P_VALUE
        return math.exp(optimize.brentq(compute_excess, math.log(MIN_P_VALUE), 0, xtol=1e-8))

    def project_to(self, seed_count: int) -> Self:
        """Return the estimate for `seed_count` seeds, with the same mean and variance components."""
        error = self.sampling_error
        if error:
            interaction = min(error.interaction_variance, error.variance)
            remaining = interaction * self.seed_count / seed_count
            error = error._replace(
                variance=error.variance - interaction + remaining, interaction_variance=remaining
            )
        return self._replace(seed_count=seed_count, sampling_error=error)


def estimate_mean(values: Array, sampling_error: SamplingError | None = None) -> Estimate:
    """Summarize `values`, which has one entry per seed and is not empty."""
    seed_sd = float(values.std(ddof=1)) if len(values) > 1 else 0.0
    return Estimate(float(values.mean()), seed_sd, len(values), sampling_error)


def clip_interval(interval: Interval, minimum: float, maximum: float) -> Interval:
    """Clip the limits of `interval` to a metric's range. NaN limits stay NaN."""
    return Interval(interval.mean, max(interval.low, minimum), min(interval.high, maximum))


def compute_t_interval(values: Array) -> Interval:
    """Return the 95% t-interval of the mean of `values`. It has no limits for fewer than two values."""
    if len(values) < 2:
        return Interval(float(values[0]) if len(values) else np.nan)
    return estimate_mean(values).compute_interval(ALPHA)


def compute_binomial_interval(fraction: float, count: float) -> Interval:
    """Return the 95% Clopper-Pearson interval of a `fraction` of successes in `count` trials."""
    successes, failures = fraction * count, (1 - fraction) * count
    low = stats.beta.ppf(ALPHA / 2, successes, failures + 1) if successes else 0.0
    high = stats.beta.isf(ALPHA / 2, successes + 1, failures) if failures else 1.0
    return Interval(fraction, float(low), float(high))


def compute_sampling_interval(value: float, sample: Sample, error: SamplingError | None) -> Interval:
    """Return the 95% interval of a metric's `value` over the units of `sample`.

    Accuracy on independent examples gets the Clopper-Pearson interval. Everything else needs the jackknife's
    `error`, and has no limits without it. Losses use it on a logarithmic scale.
    """
    if sample.formula is compute_accuracy:
        return _widen_for_clusters(compute_binomial_interval(value, len(sample.labels)), sample, error)
    if error is None:
        return Interval(value)
    if sample.formula not in LOSS_FORMULAS or not value:
        return clip_interval(_compute_jackknife_interval(value, error), *FORMULA_RANGES[sample.formula])
    factor = math.exp(error.compute_half_width(ALPHA) / value)
    return Interval(value, value / factor, value * factor)


def compute_total_interval(
    values: Array, sampling_interval: Interval, error: SamplingError | None
) -> Interval:
    """Return the 95% interval of the mean of per-seed `values`: `sampling_interval` plus their error."""
    estimate = estimate_mean(values, error)
    mean, low, high = sampling_interval
    below = estimate.add_seed_error(mean - low, ALPHA)
    above = estimate.add_seed_error(high - mean, ALPHA)
    return Interval(mean, mean - below, mean + above)


def compute_model_interval(predictions: Array, sample: Sample) -> Interval:
    """Return the metric of one model's `predictions` on `sample`, with its 95% interval over the units."""
    error = sample.estimate_error(sample.compute_influences(predictions[None]))
    return compute_sampling_interval(float(sample.formula(predictions, sample.labels)), sample, error)


def compute_balanced_accuracy_interval(predictions: Array, sample: Sample) -> Interval:
    """Return the mean recall of the classes in `sample`, with its 95% interval over the units."""
    is_correct = predictions == sample.labels
    _, classes, counts = np.unique(sample.labels, return_inverse=True, return_counts=True)
    recalls = np.bincount(classes, is_correct) / counts
    # A mean over classes has at most the variance of a fraction of this many examples.
    effective_count = len(counts) ** 2 / np.sum(1 / counts)
    example_influences = (is_correct - recalls[classes]) / (len(counts) * counts[classes])
    influences = np.bincount(sample.unit_indices, example_influences)
    error = None if sample.has_too_few_units else sample.estimate_error(influences[None])
    return _widen_for_clusters(
        compute_binomial_interval(float(recalls.mean()), effective_count), sample, error
    )


def _compute_jackknife_interval(value: float, error: SamplingError) -> Interval:
    return Estimate(value, seed_sd=0.0, seed_count=1, sampling_error=error).compute_interval(ALPHA)


def _widen_for_clusters(binomial: Interval, sample: Sample, error: SamplingError | None) -> Interval:
    """Widen a `binomial` interval to contain the jackknife's, if examples share units."""
    if sample.is_independent:
        return binomial
    if error is None:
        return Interval(binomial.mean)
    _, low, high = _compute_jackknife_interval(binomial.mean, error)
    return clip_interval(Interval(binomial.mean, min(low, binomial.low), max(high, binomial.high)), 0, 1)
