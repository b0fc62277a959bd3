"""The differences between an arm and its baseline, paired by seed and by test unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.evaluation.intervals import Estimate, estimate_mean
from analysis.evaluation.jackknife import Sample
from search_spaces.array_types import Array
from search_spaces.metric_specs import FORMULA_RANGES, LOSS_FORMULAS


class PairedDifferences(NamedTuple):
    """The input of one test.

    Attributes:
        differences: One per seed. Positive differences favor the arm.
        margin: The equivalence margin.
        resolution: The metric's smallest step. Without a `sample`, it bounds the seeds' standard deviation
            from below.
        sample: The test examples, or None for a metric that has no per-example values.
        influences: Seeds × units: the influence of each unit of `sample` on each of `differences`.
        scale_influences: For a loss, the same influences on the logarithm of both arms' summed loss.
    """

    differences: Array
    margin: float = 0.0
    resolution: float = 0.0
    sample: Sample | None = None
    influences: Array = np.empty((0, 0))
    scale_influences: Array | None = None


def pair_arms(
    sample: Sample, sign: int, values: Sequence[Array], influences: Sequence[Array], margin: float = 0.0
) -> PairedDifferences:
    """Return the paired differences of an arm and its baseline.

    Args:
        sample: The examples that both were evaluated on.
        sign: 1 if higher values are better, and −1 otherwise.
        values: The arm's and the baseline's values by seed. A single model's one value is paired with every
            seed.
        influences: The arm's and the baseline's influences, each seeds × units.
        margin: The equivalence margin.
    """
    arm_values, baseline_values = values
    arm_influences, baseline_influences = influences
    scale_influences = None
    if sample.formula in LOSS_FORMULAS:
        total_loss = (arm_values + baseline_values).mean()
        if total_loss > 0:
            scale_influences = (arm_influences + baseline_influences) / total_loss
    return PairedDifferences(
        sign * (arm_values - baseline_values),
        margin=margin,
        sample=sample,
        influences=sign * (arm_influences - baseline_influences),
        scale_influences=scale_influences,
    )


def estimate_effect(paired: PairedDifferences, seed_count: int) -> Estimate:
    """Estimate the mean difference from the first `seed_count` seeds of `paired`."""
    estimate = estimate_mean(paired.differences[:seed_count])
    if paired.sample is None:
        return estimate._replace(seed_sd=max(estimate.seed_sd, paired.resolution))
    minimum, maximum = FORMULA_RANGES[paired.sample.formula]
    error = paired.sample.estimate_error(paired.influences[:seed_count])
    estimate = estimate._replace(sampling_error=error, max_magnitude=maximum - minimum)
    if paired.scale_influences is None:
        return estimate
    return estimate._replace(scale_error=paired.sample.estimate_error(paired.scale_influences[:seed_count]))
