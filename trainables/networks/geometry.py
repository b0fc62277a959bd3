"""Normalization, nearest neighbors and covariance transforms of feature vectors."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.task import Task

FEATURE_MAP_WEIGHT = 0.7
"""The norm of the feature map's part of a vector, relative to the pooled part's."""
COARSE_IMAGE_SIDE = 14
MAX_COVARIANCE_RANK = 128
"""Weaker principal components are negligible next to the shrinkage."""
NEIGHBOR_CHUNK_SIZE = 1024


def normalize_features(features: Tensor, task: Task) -> Tensor:
    """Scale N×D frozen `features` to unit L2 norm, with equal weight for each of the task's inputs.

    A backbone's pooled features and its feature map have unrelated scales, so each is normalized first.
    """
    backbones = task.backbones.values()
    feature_counts = [backbone.feature_count for backbone in backbones]
    blocks = []
    for backbone, block in zip(backbones, features.split(feature_counts, dim=1), strict=True):
        pooled, feature_map = block.split([backbone.pooled_feature_count, backbone.map_feature_count], dim=1)
        parts = [F.normalize(pooled), FEATURE_MAP_WEIGHT * F.normalize(feature_map)]
        blocks.append(F.normalize(torch.cat(parts, dim=1)))
    return concatenate_unit_vectors(blocks)


def concatenate_unit_vectors(blocks: list[Tensor]) -> Tensor:
    """Concatenate `blocks`, each N×Dᵢ with rows of unit L2 norm, into rows of unit L2 norm."""
    return blocks[0] if len(blocks) == 1 else F.normalize(torch.cat(blocks, dim=1))


def compute_embeddings(inputs: Tensor, task: Task) -> Tensor:
    """Return N×D embeddings that depend on no trained model: normalized features, or downsampled pixels."""
    if task.frozen:
        return normalize_features(inputs, task)
    coarse_pixels = F.adaptive_avg_pool2d(inputs, COARSE_IMAGE_SIDE).flatten(1)
    return coarse_pixels / coarse_pixels.shape[1] ** 0.5


def find_nearest_neighbors(points: Tensor, count: int) -> Tensor:
    """Return, for each of N×D `points`, the indices of its `count` nearest others by cosine similarity."""
    points = F.normalize(points)
    neighbors = []
    for indices in torch.arange(len(points), device=points.device).split(NEIGHBOR_CHUNK_SIZE):
        similarities = (points[indices] @ points.T).scatter_(1, indices[:, None], -torch.inf)
        neighbors.append(similarities.topk(min(count, len(points) - 1)).indices)
    return torch.cat(neighbors)


def apply_covariance_power(points: Tensor, reference: Tensor, power: float, shrinkage: float) -> Tensor:
    """Multiply `points` by `(I + C / shrinkage) ** power`. A negative `power` whitens them.

    Args:
        points: N×D.
        reference: M×D. C is its covariance, scaled to a mean variance of 1.
        power: The matrix exponent.
        shrinkage: Larger values bring the transform closer to the identity.
    """
    centered = reference - reference.mean(dim=0)
    _, singular_values, components = torch.svd_lowrank(centered, min(MAX_COVARIANCE_RANK, *centered.shape))
    variances = singular_values.square() * centered.shape[1] / centered.square().sum().clamp(min=1e-12)
    gains = (1 + variances / shrinkage) ** power - 1
    return points + (points @ components * gains) @ components.T


class NeighborGraph:
    """The symmetrized k-nearest-neighbor graph of N×D `points`, with k = `neighbor_count`.

    Attributes:
        adjacency: The sparse N×N adjacency matrix, with rows that sum to 1.
    """

    def __init__(self, points: Tensor, neighbor_count: int) -> None:
        centered = F.normalize(points - points.mean(dim=0))
        # Without partial whitening, a few strong components such as background color dominate the distances.
        whitened = apply_covariance_power(centered, centered, power=-0.25, shrinkage=1.0)
        neighbors = find_nearest_neighbors(whitened, neighbor_count)
        origins = torch.arange(len(points), device=points.device).repeat_interleave(neighbors.shape[1])
        edges = torch.stack([origins, neighbors.flatten()])
        edges = torch.cat([edges, edges.flip(0)], dim=1)
        weights = 1 / edges[0].bincount()[edges[0]]
        self.adjacency = torch.sparse_coo_tensor(edges, weights, check_invariants=False).coalesce()

    def spread_labels(self, probabilities: Tensor, alpha: float = 0.8, iterations: int = 10) -> Tensor:
        """Smooth N×K `probabilities` by label spreading (Zhou et al. 2004); `alpha` weights the neighbors."""
        smoothed = probabilities
        for _ in range(iterations):
            smoothed = probabilities.lerp(self.adjacency @ smoothed, alpha)
        return smoothed
