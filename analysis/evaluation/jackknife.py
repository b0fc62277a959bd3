"""The sampling error of a metric on a finite test set, by a delete-one-unit jackknife.

A unit is an example or a cluster of dependent examples, such as a group of images or a block of video. Units
are assumed to be independent.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from search_spaces.array_types import Array
from search_spaces.metric_specs import Formula

MIN_UNITS = 5
"""With fewer units, the jackknife gives no interval."""


def compute_t_quantile(degrees_of_freedom: float, alpha: float) -> float:
    """Return the critical value of a two-sided t-interval whose error rate is `alpha`."""
    return -float(special.stdtrit(degrees_of_freedom, alpha / 2))


class SamplingError(NamedTuple):
    """The jackknife's summary of a metric's mean over seeds, or of a mean paired difference.

    Attributes:
        variance: The variance of the estimate over samples of units.
        interaction_variance: The part of `variance` that is due to the interaction of seeds and units. The
            variance over seeds includes it too.
        skewness: The skewness of the estimate, not of a single unit.
        extra_influence: The influence of one hypothetical extra unit, which widens both ends of an interval.
        degrees_of_freedom: The degrees of freedom of `variance`.
    """

    variance: float
    interaction_variance: float
    skewness: float
    extra_influence: float
    degrees_of_freedom: float

    def compute_half_width(self, alpha: float, side: int = 0) -> float:
        """Return the distance from the estimate to one end of its interval over units, at error rate `alpha`.

        `side` is −1 for the lower end and 1 for the upper. The end on the side of the skew is widened by
        Johnson's modified-t term, which `side=0` omits.
        """
        quantile = compute_t_quantile(self.degrees_of_freedom, alpha)
        skew_term = max(side * self.skewness, 0) * (2 * quantile**2 + 1) / 6 * math.sqrt(self.variance)
        standard_error = math.sqrt(self.variance + self.extra_influence**2)
        return self.extra_influence + quantile * standard_error + skew_term

    def remove_interaction(self, half_width: float, alpha: float) -> float:
        """Return the limit of a `half_width` over units as the number of seeds grows."""
        quantile = compute_t_quantile(self.degrees_of_freedom, alpha)
        return math.sqrt(max(half_width**2 - quantile**2 * self.interaction_variance, 0))


@dataclass(frozen=True)
class Sample:
    """The labelled examples that one metric is computed on.

    Attributes:
        formula: The metric's formula.
        labels: One label per example.
        unit_ids: For each example, an id that it shares with the examples that it depends on.
        is_fraction: Whether the metric is a fraction of the examples, so that it changes in steps of one
            example.
        is_random: Whether the examples are a random sample of their domain.
    """

    formula: Formula
    labels: Array
    unit_ids: Array
    is_fraction: bool = False
    is_random: bool = True

    @cached_property
    def unit_indices(self) -> Array:
        return np.unique(self.unit_ids, return_inverse=True)[1]

    @cached_property
    def unit_sizes(self) -> Array:
        return np.bincount(self.unit_indices)

    @property
    def is_independent(self) -> bool:
        """Whether every example is a unit of its own."""
        return len(self.unit_sizes) == len(self.labels)

    @property
    def has_too_few_units(self) -> bool:
        return len(self.unit_sizes) < MIN_UNITS

    @cached_property
    def effective_unit_count(self) -> float:
        """Kish's effective sample size: the number of equally large units that would be as informative."""
        return len(self.labels) ** 2 / float(np.square(self.unit_sizes).sum())

    def compute_influences(self, predictions: Array) -> Array:
        """Return each unit's contribution to the metric's error. The contributions sum to 0.

        Args:
            predictions: Predictions for all examples or a prefix of them, on the last axis.

        Returns:
            An array whose last axis has one entry per unit. It is NaN if there are fewer than `MIN_UNITS`.
        """
        unit_count, example_count = len(self.unit_sizes), predictions.shape[-1]
        if self.has_too_few_units:
            return np.full((*predictions.shape[:-1], unit_count), np.nan)
        indices = self.unit_indices[:example_count]
        sizes = np.bincount(indices, minlength=unit_count)

        def average_without_each_unit(values: Array) -> Array:
            rows = values.reshape(-1, example_count)
            sums = np.array([np.bincount(indices, row, unit_count) for row in rows])
            means = (sums.sum(axis=-1, keepdims=True) - sums) / (example_count - sizes)
            return means.reshape(*values.shape[:-1], unit_count)

        with np.errstate(divide="ignore", invalid="ignore"):
            replicates = self.formula(predictions, self.labels[:example_count], average_without_each_unit)
            return (replicates.mean(axis=-1, keepdims=True) - replicates) * (unit_count - 1) / unit_count

    def estimate_error(self, influences: Array) -> SamplingError | None:
        """Summarize `influences` (seeds × units), or return None if they are undefined."""
        seed_count, unit_count = influences.shape
        if not unit_count or not np.isfinite(influences).all():
            return None
        means = influences.mean(axis=0)
        sum_of_squares = float(means @ means)
        residual_squares = float(np.square(influences - means).sum())
        correction = unit_count / (unit_count - 1)
        return SamplingError(
            variance=correction * sum_of_squares,
            interaction_variance=correction * residual_squares / max(seed_count * (seed_count - 1), 1),
            skewness=float(np.square(means) @ means) / sum_of_squares**1.5 if sum_of_squares > 1e-60 else 0.0,
            extra_influence=self._get_extra_influence(float(abs(means).max())),
            degrees_of_freedom=max(self.effective_unit_count - 1, 1),
        )

    def _get_extra_influence(self, max_influence: float) -> float:
        if not self.is_fraction:
            return max_influence
        example_influence = 1 / len(self.labels)
        if max_influence < 1e-6 * example_influence:
            # No unit differs, so there is no evidence that the examples of a unit vary independently.
            return 1 / self.effective_unit_count
        return max(max_influence, example_influence)
