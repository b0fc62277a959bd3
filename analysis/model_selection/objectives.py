"""The scores that a hyperparameter search maximizes."""

import math
from collections.abc import Iterable, Mapping, Sequence

from search_spaces.metric_specs import METRIC_SPECS
from search_spaces.task_types import CONSENSUS

WORST_SCORE = -1e9
"""Finite, because ASHA never prunes a NaN, and an infinity disables a rung."""

Curve = Sequence[Mapping[str, float]]
"""A job's reported values at each evaluation. `rejected` is true where the model collapsed or diverged."""


def score_curve(objective: str, curve: Curve) -> list[float]:
    """Return the score of a label-free `objective` at each evaluation of `curve`. Higher is better.

    The consensus rule scores a job by `neighbours`. Any other objective is the reported value of its name,
    negated if it is a metric for which lower is better.
    """
    name = "neighbours" if objective == CONSENSUS else objective
    sign = METRIC_SPECS[name].sign if name in METRIC_SPECS else 1
    return sanitize_scores([sign * row.get(name, math.nan) for row in curve], curve)


def sanitize_scores(values: Iterable[float], curve: Curve) -> list[float]:
    """Return `values`, one per row of `curve`, with `WORST_SCORE` for rejected or non-finite ones."""
    return [
        max(float(value), WORST_SCORE) if math.isfinite(value) and not row["rejected"] else WORST_SCORE
        for value, row in zip(values, curve, strict=True)
    ]
