"""Out-of-distribution detection for single images, and drift detection for a set of images.

Both work on embeddings: a frozen backbone's features, or else downsampled pixels. The detector stores only
means of several distinct images, so that no single image can be recovered from an exported model.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import spatial, stats

Array = NDArray[Any]

UNKNOWN_THRESHOLD = 1.5
"""The strangeness above which an image is predicted as `unknown`."""
CENTERING_FRACTION = 0.75
"""The fraction of the shift between the domains' means that is removed before comparing with the source."""

MAX_CLUSTER_COUNT = 32
IMAGES_PER_CLUSTER = 20
MIN_CLUSTER_SIZE = 5
"""The minimum number of distinct target images in any stored mean."""
MIN_CLASS_SIZE = 3
"""If a source class has fewer images, no class means are stored."""

# Embeddings are duplicates within this fraction of the median nonzero distance, or within the minimum.
DUPLICATE_DISTANCE_FRACTION = 0.25
MIN_DUPLICATE_DISTANCE = 0.01
DISTANCE_SAMPLE_SIZE = 1000

INLIER_QUANTILES = (0.025, 0.975)
DRIFT_OUTLIER_FRACTION = 0.2
DRIFT_SIGNIFICANCE_LEVEL = 0.01


class DriftResult(NamedTuple):
    """The result of `detect_drift`."""

    outlier_fraction: float
    has_drifted: bool


class OodDetector(NamedTuple):
    """Summary statistics of the source and target embeddings, for D dimensions and K classes.

    The field names are tensor names in `weights.safetensors`. The class means and domain centers are empty
    unless the embeddings are features, since a mean of pixels says too little about a class.
    """

    centroids: Array
    """The target's k-means centroids, of shape (clusters, D)."""
    distance_bounds: Array
    """The `INLIER_QUANTILES` of held-out target images' distances to their nearest centroid."""
    source_class_means: Array
    """Shape (K, D)."""
    target_class_means: Array
    """For each predicted class, the mean of the half of its images most similar to the source class."""
    domain_centers: Array
    """The vectors subtracted from source and target embeddings, of shape (2, D)."""
    similarity_statistics: Array
    """The target's median (row 0) and robust standard deviation (row 1) of each similarity and their sum."""

    @classmethod
    def fit(cls, sample_index: Mapping[str, Array], outputs: Array, uses_features: bool) -> Self | None:
        """Fit a detector to a sample of N target images.

        Args:
            sample_index: The arrays of the run's sample index: the target's embeddings `points` (N, D), and
                the source's `source_means` (K, D) and `source_counts` (K,).
            outputs: The model's probabilities (N, K), or its regression outputs (N,), for those images.
            uses_features: Whether the embeddings are a frozen backbone's features.

        Returns:
            The detector, or None if the target has too few distinct images for a mean that reveals none.
            For regression it supports only `find_outliers`.
        """
        embeddings = sample_index["points"].astype(np.float32)
        is_distinct = _mark_distinct(embeddings)
        # Every fourth of 20 contiguous blocks is held out, since adjacent video frames are correlated.
        block_numbers = np.arange(len(embeddings)) * 20 // len(embeddings)
        is_held_out = block_numbers % 4 == 0
        training_embeddings = embeddings[is_distinct & ~is_held_out]
        if len(training_embeddings) < MIN_CLUSTER_SIZE:
            return None

        centroids = _compute_centroids(training_embeddings)
        held_out_distances = _compute_nearest_distances(embeddings[is_held_out], centroids)
        empty = np.empty(0)
        detector = cls(
            centroids=centroids,
            distance_bounds=np.quantile(held_out_distances, INLIER_QUANTILES),
            source_class_means=empty,
            target_class_means=empty,
            domain_centers=empty,
            similarity_statistics=empty,
        )
        if outputs.ndim == 1:
            return detector

        source_counts = sample_index["source_counts"]
        if uses_features and source_counts[source_counts > 0].min() >= MIN_CLASS_SIZE:
            detector = detector._add_class_means(sample_index, embeddings[is_distinct], outputs[is_distinct])
        return detector._add_similarity_statistics(embeddings, outputs)

    def compute_strangeness(self, embeddings: Array, probabilities: Array) -> Array:
        """Compute each image's out-of-distribution score.

        Args:
            embeddings: Shape (N, D).
            probabilities: The model's outputs, of shape (N, K).

        Returns:
            How far each image's sum of standardized similarities lies below the target's median, in robust
            standard deviations. Shape (N,).
        """
        medians, deviations = self.similarity_statistics
        similarities = self._compute_similarities(embeddings, probabilities)
        total = ((similarities - medians[:-1]) / deviations[:-1]).sum(axis=1)
        return (medians[-1] - total) / deviations[-1]

    def find_outliers(self, embeddings: Array) -> Array:
        """Return a mask of the images whose distance to the nearest centroid is outside `distance_bounds`."""
        distances = _compute_nearest_distances(embeddings, self.centroids)
        return (distances < self.distance_bounds[0]) | (distances > self.distance_bounds[1])

    def _add_class_means(
        self, sample_index: Mapping[str, Array], embeddings: Array, probabilities: Array
    ) -> Self:
        """Return a copy with the class means and domain centers, from the target's distinct `embeddings`."""
        source_class_means = sample_index["source_means"]
        source_center = np.average(source_class_means, axis=0, weights=sample_index["source_counts"])
        target_center = source_center + CENTERING_FRACTION * (embeddings.mean(axis=0) - source_center)
        detector = self._replace(
            source_class_means=source_class_means,
            target_class_means=source_class_means.copy(),  # A rarely predicted class keeps the source's mean.
            domain_centers=np.stack([source_center, target_center]),
        )
        predictions = probabilities.argmax(axis=1)
        source_similarities = detector._compute_similarities(embeddings, probabilities)[:, 0]
        for class_index in np.flatnonzero(np.bincount(predictions) >= 2 * MIN_CLUSTER_SIZE):
            in_class = predictions == class_index
            is_typical = in_class & (source_similarities >= np.median(source_similarities[in_class]))
            detector.target_class_means[class_index] = embeddings[is_typical].mean(axis=0)
        return detector

    def _add_similarity_statistics(self, embeddings: Array, probabilities: Array) -> Self:
        similarities = self._compute_similarities(embeddings, probabilities)
        statistics = np.stack([np.median(similarities, axis=0), _compute_robust_std(similarities)])
        total = ((similarities - statistics[0]) / statistics[1]).sum(axis=1)
        total_statistics = [np.median(total), _compute_robust_std(total)]
        return self._replace(similarity_statistics=np.column_stack([statistics, total_statistics]))

    def _compute_similarities(self, embeddings: Array, probabilities: Array) -> Array:
        """Return three cosine similarities per image or, without class means, its top-two log margin."""
        if not len(self.source_class_means):
            second, first = np.sort(probabilities.clip(1e-30))[:, -2:].T
            return np.log(first / second)[:, None]
        source_center, target_center = self.domain_centers
        predictions = probabilities.argmax(axis=1)
        centered_class_means = _normalize(self.source_class_means - source_center)
        to_source_class = (_normalize(embeddings - target_center) * centered_class_means[predictions]).sum(
            axis=1
        )
        to_target_class = (embeddings * _normalize(self.target_class_means)[predictions]).sum(axis=1)
        to_nearest_class = (embeddings @ _normalize(self.source_class_means).T).max(axis=1)
        return np.column_stack([to_source_class, to_target_class, to_nearest_class])


def detect_drift(is_outlier: Array) -> DriftResult:
    """Test whether the fraction of outliers exceeds `DRIFT_OUTLIER_FRACTION`, by a one-sided binomial test.

    Args:
        is_outlier: The mask from `OodDetector.find_outliers`. Without drift, about 5% of it is true.
    """
    test = stats.binomtest(int(is_outlier.sum()), len(is_outlier), DRIFT_OUTLIER_FRACTION, "greater")
    return DriftResult(float(is_outlier.mean()), bool(test.pvalue < DRIFT_SIGNIFICANCE_LEVEL))


def _mark_distinct(embeddings: Array) -> Array:
    """Return a mask that keeps the first of each set of exact or near duplicates."""
    from sklearn.metrics import euclidean_distances  # It is slow to import, and inference does not need it.

    distances = euclidean_distances(embeddings)
    stride = math.ceil(len(embeddings) / DISTANCE_SAMPLE_SIZE)
    sample = distances[::stride, ::stride]
    nonzero_distances = sample[sample > MIN_DUPLICATE_DISTANCE]
    radius = MIN_DUPLICATE_DISTANCE
    if nonzero_distances.size:
        radius = max(radius, DUPLICATE_DISTANCE_FRACTION * np.median(nonzero_distances))
    is_distinct = np.zeros(len(embeddings), bool)
    for index, row in enumerate(distances):
        is_distinct[index] = not (row[is_distinct] <= radius).any()
    return is_distinct


def _compute_centroids(embeddings: Array) -> Array:
    """Return the centroids of the k-means clusters that have at least `MIN_CLUSTER_SIZE` members."""
    from sklearn.cluster import KMeans

    cluster_count = int(np.clip(len(embeddings) // IMAGES_PER_CLUSTER, 1, MAX_CLUSTER_COUNT))
    kmeans = KMeans(cluster_count, random_state=0).fit(embeddings)
    cluster_sizes = np.bincount(kmeans.labels_, minlength=cluster_count)
    return kmeans.cluster_centers_[cluster_sizes >= MIN_CLUSTER_SIZE]


def _compute_nearest_distances(embeddings: Array, centroids: Array) -> Array:
    return spatial.distance.cdist(embeddings, centroids).min(axis=1)


def _compute_robust_std(values: Array) -> Array:
    """Scale the median absolute deviation, which out-of-distribution images in the target hardly affect."""
    return np.maximum(stats.median_abs_deviation(values, scale="normal"), 1e-6)


def _normalize(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
