"""The selection of target images to label: informative ones for training, and random ones for evaluation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.run_store.label_store import LabelRecord
from search_spaces.array_types import Array
from search_spaces.errors import BadInput

SVD_COMPONENT_COUNT = 64
PROBABILITY_WEIGHT = 0.5
"""The weight of predicted probabilities beside the embeddings, which separates the predicted classes."""


@dataclass(frozen=True)
class ImagePool:
    """The target images that can be suggested.

    Attributes:
        indices: Their ascending indices in the image index.
        image_ids: The id of every target image. Duplicates share their id, and so their label.
        records: The label store's record of every target image.
        test_size: The size of the test split, which comes first.
    """

    indices: Array
    image_ids: Array
    records: Sequence[LabelRecord]
    test_size: int

    @property
    def distinct_indices(self) -> Array:
        """`indices`, with only the first of each image's duplicates."""
        _, first_positions = np.unique(self.image_ids[self.indices], return_index=True)
        return self.indices[np.sort(first_positions)]


def select_training_images(
    pool: ImagePool,
    embeddings: Array,
    count: int,
    *,
    probabilities: Array | None = None,
    weight_by_uncertainty: bool = False,
) -> Array:
    """Cluster the images outside the test split, and select the centers of the largest clusters.

    Clusters that hold a labelled or skipped image are used last.

    Args:
        pool: The images.
        embeddings: One row for each of `pool.indices`.
        count: The number of images to select.
        probabilities: A model's class probabilities for every target image, to cluster by too.
        weight_by_uncertainty: Weight each image by 1 minus the margin between its top two `probabilities`.

    Returns:
        `count` image indices, the most useful first.

    Raises:
        BadInput: Fewer than `count` images are left to label.
    """
    is_eligible = (pool.indices >= pool.test_size) & np.isin(pool.indices, pool.distinct_indices)
    is_eligible &= [pool.records[index].role != "evaluation" for index in pool.indices]
    indices, features = pool.indices[is_eligible], embeddings[is_eligible]
    is_labelled = np.array([pool.records[index].is_training_label for index in indices], bool)
    is_skipped = np.array([pool.records[index].is_skipped for index in indices], bool)
    _check_count(count, int((~is_labelled).sum()), "outside the test split")

    features, weights = _normalize_rows(features - features.mean(axis=0)), np.ones(len(indices))
    if probabilities is not None:
        features = np.hstack([features, PROBABILITY_WEIGHT * np.sqrt(probabilities[indices])])
        if weight_by_uncertainty:
            second, first = np.sort(probabilities[indices])[:, -2:].T
            weights = 1.001 - (first - second)

    was_suggested = is_labelled | is_skipped
    cluster_count = min(count + int(was_suggested.sum()), len(indices))
    clusters, is_central = _cluster_features(features, weights, cluster_count)
    cluster_weights = np.bincount(clusters, weights)[clusters]
    represents_new_cluster = is_central & ~np.isin(clusters, clusters[was_suggested])
    # The last key is the primary one.
    order = np.lexsort((-cluster_weights, ~represents_new_cluster, was_suggested, is_labelled))
    return indices[order[:count]]


def draw_evaluation_images(pool: ImagePool, count: int, seed: int) -> tuple[Array, Array]:
    """Draw from the test split in random order until `count` unlabelled images have been drawn.

    Returns:
        The indices of those images, and of the labelled images that were drawn before the last of them and
        are not yet recorded as random draws. Omitting the latter would bias the sample.

    Raises:
        BadInput: Fewer than `count` images are left to label.
    """
    records, candidates = pool.records, pool.distinct_indices
    permutation = np.random.default_rng(seed).permutation(candidates[candidates < pool.test_size])
    order = [index for index in permutation.tolist() if records[index].role != "training"]
    order.sort(key=lambda index: records[index].is_skipped and records[index].label is None)
    unlabelled = [index for index in order if records[index].label is None]
    _check_count(count, len(unlabelled), "in the test split")
    drawn = order[: order.index(unlabelled[count - 1])] if count else []
    labelled = [
        index for index in drawn if records[index].label is not None and not records[index].is_random_draw
    ]
    return np.array(unlabelled[:count], int), np.array(labelled, int)


def embed_outputs(outputs: Array) -> Array:
    """Return embeddings made from a model's `outputs`, for a run that stores none."""
    columns = outputs.reshape(len(outputs), -1)
    # The squares keep regression values distinct after the rows are normalized.
    return np.hstack([columns, columns**2])


def _normalize_rows(features: Array) -> Array:
    # scikit-learn is imported on use, because every command that opens a run imports this module.
    from sklearn.preprocessing import normalize

    return normalize(features)


def _cluster_features(features: Array, weights: Array, cluster_count: int) -> tuple[Array, Array]:
    """Return each row's k-means cluster, and whether the row is the nearest to that cluster's center."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD

    svd = TruncatedSVD(min(SVD_COMPONENT_COUNT, *features.shape), random_state=0)
    kmeans = KMeans(cluster_count, n_init=3, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # Identical rows leave some clusters empty.
        projected = _normalize_rows(svd.fit_transform(features))
        clusters = kmeans.fit_predict(projected, sample_weight=weights)
    distances = np.linalg.norm(projected - kmeans.cluster_centers_[clusters], axis=1)
    nearest_first = distances.argsort(kind="stable")
    _, first_positions = np.unique(clusters[nearest_first], return_index=True)
    is_central = np.zeros(len(features), bool)
    is_central[nearest_first[first_positions]] = True
    return clusters, is_central


def _check_count(count: int, available_count: int, scope: str) -> None:
    if count > available_count:
        raise BadInput(f"{count:,} images were requested, but only {available_count:,} are left {scope}")
