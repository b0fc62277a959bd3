"""Covariance transforms and nearest neighbors, against SciPy and scikit-learn."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from sklearn.neighbors import NearestNeighbors

from trainables.networks.geometry import apply_covariance_power, find_nearest_neighbors

POINT_SETS = st.builds(
    lambda seed, count, dimensions: np.random.default_rng(seed).normal(size=(count, dimensions)),
    seed=st.integers(0, 100),
    count=st.integers(3, 30),
    dimensions=st.integers(2, 12),
)


@given(POINT_SETS, st.sampled_from([-0.5, 0.5]))
def test_covariance_power_matches_scipy(points, power):
    covariance = np.cov(points.T)
    matrix = np.eye(len(covariance)) + covariance / covariance.diagonal().mean() / 3
    actual = apply_covariance_power(torch.from_numpy(points), torch.from_numpy(points), power, shrinkage=3)
    assert np.allclose(actual, points @ linalg.fractional_matrix_power(matrix, power))


@given(POINT_SETS)
def test_nearest_neighbors_match_scikit_learn(points):
    _, expected = NearestNeighbors(n_neighbors=2, metric="cosine").fit(points).kneighbors()
    assert np.array_equal(find_nearest_neighbors(torch.from_numpy(points), 2), expected)
