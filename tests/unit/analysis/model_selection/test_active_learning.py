"""The selection of images to label, on a target with four clusters."""

import numpy as np
import pytest

from analysis.model_selection.active_learning import ImagePool, draw_evaluation_images, select_training_images
from analysis.run_store.label_store import LabelRecord
from search_spaces.errors import BadInput

TEST_SIZE = 20
CLUSTERS = np.concatenate([np.arange(TEST_SIZE) % 4, np.repeat(range(4), [10, 40, 20, 30])])
IMAGES = np.arange(len(CLUSTERS))
EMBEDDINGS = np.random.default_rng(0).normal(np.eye(4)[CLUSTERS], 0.02)
TRAINING_LABEL = LabelRecord("", "cat", role="training", is_supplied=True)


def make_pool(records=None, image_ids=IMAGES):
    records = records or {}
    return ImagePool(IMAGES, image_ids, [records.get(index, LabelRecord("")) for index in IMAGES], TEST_SIZE)


def test_one_image_per_cluster_is_selected_largest_first_outside_the_test_split():
    selected = select_training_images(make_pool(), EMBEDDINGS, 4)
    assert CLUSTERS[selected].tolist() == [1, 3, 2, 0] and selected.min() >= TEST_SIZE


@pytest.mark.parametrize("record", [TRAINING_LABEL, LabelRecord("", role="training", is_skipped=True)])
def test_cluster_with_a_labelled_or_skipped_image_is_avoided(record):
    selected = select_training_images(make_pool({40: record}), EMBEDDINGS, 3)
    assert CLUSTERS[40] == 1 and CLUSTERS[selected].tolist() == [3, 2, 0]


def test_uncertain_cluster_comes_first():
    probabilities = np.where(CLUSTERS[:, None] == 0, [0.5, 0.5], [0.99, 0.01])
    selected = select_training_images(
        make_pool(), EMBEDDINGS, 4, probabilities=probabilities, weight_by_uncertainty=True
    )
    assert CLUSTERS[selected[0]] == 0


def test_duplicate_labelled_and_evaluation_images_are_not_available_for_training():
    records = {30: TRAINING_LABEL, 31: LabelRecord("", role="evaluation")}
    pool = make_pool(records, image_ids=np.where(IMAGES == 32, 0, IMAGES))
    assert set(select_training_images(pool, EMBEDDINGS, 97)) == set(IMAGES[TEST_SIZE:]) - {30, 31, 32}
    with pytest.raises(BadInput, match="only 97 are left outside the test split"):
        select_training_images(pool, EMBEDDINGS, 98)


def test_evaluation_draw_includes_the_labelled_images_that_it_passes():
    order = np.random.default_rng(3).permutation(TEST_SIZE).tolist()
    records = {
        order[0]: LabelRecord("", "cat"),
        order[1]: LabelRecord("", role="evaluation", is_skipped=True),
        order[2]: TRAINING_LABEL,
        order[10]: LabelRecord("", "cat"),
    }
    unlabelled, labelled = draw_evaluation_images(make_pool(records), count=5, seed=3)
    assert unlabelled.tolist() == order[3:8] and labelled.tolist() == order[:1]
    with pytest.raises(BadInput, match="only 17 are left in the test split"):
        draw_evaluation_images(make_pool(records), count=18, seed=3)
