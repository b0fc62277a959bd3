"""The embeddings and previews that a run stores for its target's images."""

import numpy as np

from analysis.run_store.arrays import Arrays
from search_spaces.array_types import Array

OUTLIER_QUANTILE = 0.95


class SampleIndex:
    """A view of the stored arrays. docs/reference/run-directory.md lists them.

    Attributes:
        arrays: The stored arrays.
        indices: The ascending indices of the images that it covers: all, or an evenly spaced sample of a
            large target.
        embeddings: One row for each of `indices`.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.indices = arrays["rows"]
        self.embeddings = arrays["points"].astype(np.float32)

    @property
    def has_previews(self) -> bool:
        """False in a run with `--no-images`."""
        return "previews" in self.arrays

    @property
    def source_class_priors(self) -> Array:
        return self.arrays["source_counts"] / self.arrays["source_counts"].sum()

    @property
    def outlier_fraction(self) -> float:
        """The fraction of target images farther from the source than 95% of its held-out images."""
        threshold = np.quantile(self.arrays["source_distances"], OUTLIER_QUANTILE)
        return float(np.mean(self.arrays["target_distances"] > threshold))

    def get_preview(self, image_index: int) -> bytes:
        """Return the JPEG preview of `image_index`, which must be one of `indices`."""
        position = int(np.searchsorted(self.indices, image_index))
        ends = self.arrays["preview_ends"]
        start = ends[position - 1] if position else 0
        return self.arrays["previews"][start : ends[position]].tobytes()

    def estimate_randomness(self, image_indices: Array) -> float:
        """Return about 1 if `image_indices` resemble a random sample, and less if they are dispersed.

        It compares the cosine similarity to the nearest selected image between selected and unselected
        images.
        """
        is_selected = np.isin(self.indices, image_indices)
        if is_selected.sum() < 2 or is_selected.all():
            return 1.0
        embeddings = self.embeddings - self.embeddings.mean(axis=0)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12)
        similarities = embeddings @ embeddings[is_selected].T
        similarities[is_selected, np.arange(is_selected.sum())] = -1  # An image is not its own neighbor.
        nearest = similarities.max(axis=1)
        return min(1.0, 2 * float(np.mean(nearest[~is_selected] < np.median(nearest[is_selected]))))
