"""Converts a search space to Optuna's distributions and trials."""

import math
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

optuna.logging.set_verbosity(optuna.logging.WARNING)

Dimension = list[Any] | dict[str, Any]
"""A list of choices, or a range `{low, high, log}`. A range between two integers holds integers."""
SearchSpace = dict[str, Dimension]

STARTUP_TRIALS = 4
"""TPE samples at random until it has observed this many trials."""


def count_observed_trials(trial_index: int, parallel_trials: int) -> int:
    """Return how many earlier trials of its search inform a trial's proposal."""
    return max(0, trial_index - parallel_trials + 1)


def build_distributions(space: SearchSpace) -> dict[str, BaseDistribution]:
    """Return Optuna's distribution for each setting of `space`."""
    distributions: dict[str, BaseDistribution] = {}
    for name, dimension in space.items():
        if isinstance(dimension, list):
            distributions[name] = CategoricalDistribution(dimension)
        elif isinstance(dimension["low"], int):
            distributions[name] = IntDistribution(**dimension)
        else:
            distributions[name] = FloatDistribution(**dimension)
    return distributions


def move_into_space(space: SearchSpace, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a search's first trial: each value outside its range is replaced by the midpoint."""
    midpoints = {
        name: _get_midpoint(dimension)
        for name, dimension in space.items()
        if not _contains(dimension, settings[name])
    }
    return settings | midpoints


def create_frozen_trial(space: SearchSpace, settings: dict[str, Any], **outcome: Any) -> FrozenTrial:
    """Return a finished trial for Optuna, without the settings that lie outside `space`.

    Args:
        space: The search space.
        settings: The trial's settings.
        **outcome: Arguments of `optuna.trial.create_trial`, such as `state` and `value`.
    """
    subspace = {name: dimension for name, dimension in space.items() if _contains(dimension, settings[name])}
    params = {name: settings[name] for name in subspace}
    return optuna.trial.create_trial(params=params, distributions=build_distributions(subspace), **outcome)


def _contains(dimension: Dimension, value: Any) -> bool:
    if isinstance(dimension, list):
        return value in dimension
    return isinstance(value, int | float) and dimension["low"] <= value <= dimension["high"]


def _get_midpoint(dimension: Dimension) -> Any:
    if isinstance(dimension, list):
        return dimension[len(dimension) // 2]
    low, high = dimension["low"], dimension["high"]
    midpoint = math.sqrt(low * high) if dimension.get("log") else (low + high) / 2
    return round(midpoint) if isinstance(low, int) and isinstance(high, int) else midpoint
