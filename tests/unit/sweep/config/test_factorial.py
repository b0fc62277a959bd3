"""The balance and orthogonality of fractional factorial designs."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep.config.factorial import sample_factorial_design


def sample_design(level_counts, seed):
    factors = {f"factor{index}": list(range(count)) for index, count in enumerate(level_counts)}
    return pd.DataFrame(sample_factorial_design(factors, seed), columns=list(factors))


@given(st.lists(st.integers(2, 3), min_size=2, max_size=5), st.integers(0, 1000))
def test_levels_are_balanced(level_counts, seed):
    design = sample_design(level_counts, seed)
    for factor, level_count in zip(design, level_counts, strict=True):
        assert set(design[factor].value_counts()) == {len(design) // level_count}


@pytest.mark.parametrize("level_counts", [(2, 2, 2), (3, 2, 2, 2), (3, 2, 2, 2, 2)])
def test_factors_are_pairwise_orthogonal(level_counts):
    design = sample_design(level_counts, seed=1)
    assert len(design) < np.prod(level_counts)
    for first, second in combinations(design, 2):
        assert pd.crosstab(design[first], design[second]).stack().nunique() == 1
