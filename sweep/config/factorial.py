"""Randomized fractional factorial designs, in which every job contributes to the effect of every factor."""

import math
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.run_store.job_records import Settings

CANDIDATE_COLUMN_COUNT = 300


def sample_factorial_design(factors: dict[str, list[Any]], seed: int) -> list[Settings]:
    """Return the settings of one seed's jobs. The levels of each factor occur equally often.

    Each seed permutes the levels independently. Averaged over seeds, a factor's effect is therefore its mean
    effect over all combinations of the other factors, whatever their interactions.

    Args:
        factors: The levels of each setting.
        seed: The seed of the permutations.
    """
    rng = np.random.default_rng(seed)
    names = sorted(factors, key=lambda name: (-len(factors[name]), name))
    level_counts = tuple(len(factors[name]) for name in names)
    design = _build_design_matrix(level_counts, count_design_points(factors))
    permutations = {name: rng.permutation(len(factors[name])) for name in names}
    return [
        {name: factors[name][permutations[name][level]] for name, level in zip(names, point, strict=True)}
        for point in design
    ]


def count_design_points(factors: dict[str, list[Any]]) -> int:
    """Return the fewest jobs that can balance every pair of factors and identify all main effects."""
    level_counts = [len(levels) for levels in factors.values()]
    pair_counts = [first * second for first, second in combinations(level_counts, 2)]
    block_size = math.lcm(*level_counts, *pair_counts)
    parameter_count = 1 + sum(count - 1 for count in level_counts)
    return block_size * math.ceil(parameter_count / block_size)


@cache
def _build_design_matrix(level_counts: tuple[int, ...], point_count: int) -> NDArray[np.int_]:
    """Return nearly orthogonal level indices of shape (point_count, factors), by greedy random search."""
    rng = np.random.default_rng(0)
    columns: list[NDArray[np.int_]] = []
    for level_count in level_counts:
        balanced_column = np.arange(point_count) % level_count
        candidates = rng.permuted(np.tile(balanced_column, (CANDIDATE_COLUMN_COUNT, 1)), axis=1)
        imbalances = [_compute_imbalance(candidate, level_count, columns) for candidate in candidates]
        columns.append(candidates[np.argmin(imbalances)])
    return np.column_stack(columns)


def _compute_imbalance(column: NDArray[np.int_], level_count: int, others: list[NDArray[np.int_]]) -> int:
    """Sum the squared counts of each pair of levels, which is minimal if all pairs occur equally often."""
    return sum(int((np.bincount(other * level_count + column) ** 2).sum()) for other in others)
