"""One metric of one model in the `methods` table, with the intervals of its mean and of its gain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.evaluation.intervals import (
    Interval,
    clip_interval,
    compute_sampling_interval,
    compute_t_interval,
    compute_total_interval,
)
from analysis.evaluation.jackknife import Sample
from analysis.evaluation.loader import SOURCE_PREFIX, TaskEvaluator
from analysis.hypothesis_testing.paired_differences import estimate_effect, pair_arms
from analysis.model_selection.ensemble import EnsembleModel
from search_spaces.array_types import Array
from search_spaces.metric_specs import ESTIMATED_PEARSON, FORMULA_RANGES, METRIC_SPECS


class MetricValues(NamedTuple):
    """The values of one metric for a method's seeds, or for a single model.

    Attributes:
        metric: The metric's name.
        values: One value per seed, or one for a single model.
        sample: The images that it is computed on. None if it has no per-image values, or no value at all.
        influences: The jackknife influence of each sampling unit on each value, values × units.
        is_single_model: Whether it describes one fixed model, such as an ensemble, and so has no seed variance.
    """

    metric: str
    values: Array
    sample: Sample | None = None
    influences: Array = np.empty((0, 0))
    is_single_model: bool = False

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else np.nan

    @property
    def has_seed_variance(self) -> bool:
        """Whether the variance over seeds can be estimated, or is known to be zero."""
        return self.is_single_model or len(self.values) > 1

    def compute_test_interval(self) -> Interval:
        """Return the 95% interval over the sampling of images alone. Its limits are NaN unless that is random."""
        if not (self.sample and self.sample.is_random):
            return Interval(self.mean)
        return compute_sampling_interval(self.mean, self.sample, self.sample.estimate_error(self.influences))

    def compute_interval(self) -> Interval:
        """Return the 95% interval over seeds and images, or over seeds alone if there is no test interval."""
        test_interval = self.compute_test_interval()
        if self.sample and self.has_seed_variance and np.isfinite(test_interval.low):
            error = self.sample.estimate_error(self.influences)
            interval = compute_total_interval(self.values, test_interval, error)
        else:
            interval = compute_t_interval(self.values)
        if self.sample:
            return clip_interval(interval, *FORMULA_RANGES[self.sample.formula])
        return clip_interval(interval, 0, 1) if METRIC_SPECS[self.metric].fraction_of_split else interval

    def compute_gain(self, baseline: "MetricValues", alpha: float) -> Interval:
        """Return the improvement over `baseline`, paired by seed and unit, with its 1 − `alpha` interval.

        The limits are NaN unless the images are a random sample of enough units, and both have the same seeds.
        """
        sign = METRIC_SPECS[self.metric].sign
        point_estimate = Interval(sign * (self.mean - baseline.mean))
        is_paired = self.is_single_model or len(self.values) == len(baseline.values)
        if not (self.sample and baseline.sample and self.sample.is_random and is_paired):
            return point_estimate
        differences = pair_arms(
            self.sample, sign, (self.values, baseline.values), (self.influences, baseline.influences)
        )
        estimate = estimate_effect(differences, seed_count=len(baseline.values))
        if not (estimate.sampling_error and baseline.has_seed_variance):
            return point_estimate
        return estimate.compute_interval(alpha)


def measure_jobs(
    evaluator: TaskEvaluator, metric: str, keys: Sequence[str], variant: str = ""
) -> MetricValues:
    """Return the values of the finished jobs `keys`, which are one per seed."""
    values = np.array([evaluator.get_metric_value(key, metric, variant) for key in keys])
    sample = evaluator.get_sample(metric)
    if sample is None or not keys or np.isnan(values).any():
        return MetricValues(metric, values)
    influences = np.array([evaluator.compute_influences(key, metric, variant) for key in keys])
    return MetricValues(metric, values, sample, influences)


def measure_model(evaluator: TaskEvaluator, metric: str, ensemble: EnsembleModel | None) -> MetricValues:
    """Return the value of `ensemble`, or of the constant predictor if it is None."""
    value = ensemble.get_metric_value(metric) if ensemble else evaluator.compute_constant_value(metric)
    values = np.array([value])
    sample = evaluator.get_sample(metric)
    if sample is None or np.isnan(value):
        return MetricValues(metric, values, is_single_model=True)
    if ensemble is None:
        predictions = np.full(len(sample.labels), evaluator.info.constant_prediction)
    elif metric.startswith(SOURCE_PREFIX):
        predictions = ensemble.source_predictions
    elif metric == ESTIMATED_PEARSON:
        predictions = ensemble.target_predictions[: len(sample.labels)]
    else:
        predictions = ensemble.test_predictions
    influences = sample.compute_influences(predictions[None].astype(float))
    return MetricValues(metric, values, sample, influences, is_single_model=True)
