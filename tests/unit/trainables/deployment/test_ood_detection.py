"""The out-of-distribution detector stores no vector from which a single image could be recovered."""

import numpy as np
import pytest

from trainables.deployment.ood_detection import OodDetector

DIMENSION_COUNT = 196


def build_sample_index(embeddings, source_counts=(50, 50)):
    source_means = np.random.default_rng(1).normal(size=(2, embeddings.shape[1]))
    return {"points": embeddings, "source_means": source_means, "source_counts": np.array(source_counts)}


@pytest.mark.parametrize("uses_features", [False, True])
@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(("duplicate_count", "other_count"), [(12, 10), (12, 200), (60, 40)])
def test_detector_does_not_reveal_duplicated_image(duplicate_count, other_count, noise, uses_features):
    generator = np.random.default_rng(0)
    private_embedding = generator.normal(size=DIMENSION_COUNT)
    duplicates = generator.normal(private_embedding, noise, (duplicate_count, DIMENSION_COUNT))
    embeddings = np.vstack([generator.normal(size=(other_count, DIMENSION_COUNT)), duplicates])
    probabilities = np.array([[0.9, 0.1]] * other_count + [[0.1, 0.9]] * duplicate_count)
    detector = OodDetector.fit(build_sample_index(embeddings), probabilities, uses_features)
    stored_vectors = np.vstack([array for array in detector if array.shape[-1] == DIMENSION_COUNT])
    # One image among five explains a fifth of their mean's variance, which is a correlation of 0.45.
    assert max(np.corrcoef(private_embedding, vector)[0, 1] for vector in stored_vectors) < 0.55


def test_no_detector_is_fitted_to_identical_images():
    probabilities = np.tile([0.9, 0.1], (40, 1))
    assert OodDetector.fit(build_sample_index(np.ones((40, 8))), probabilities, uses_features=True) is None


def test_no_class_means_are_stored_if_a_source_class_has_one_image():
    sample_index = build_sample_index(np.random.default_rng(0).normal(size=(40, 8)), source_counts=(50, 1))
    detector = OodDetector.fit(sample_index, np.tile([0.9, 0.1], (40, 1)), uses_features=True)
    assert detector.source_class_means.size == detector.target_class_means.size == 0
