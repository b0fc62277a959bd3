"""The selection of the evaluation set, on a target of 100 images whose first 50 are the test split."""

import numpy as np
import pytest

from analysis.evaluation.labels import TargetLabels, mask_unusable_labels, select_evaluation_set

IMAGES = np.arange(100)


def select(labelled, *, drawn=(), training=(), selection=(), unit_ids=IMAGES, **options):
    labels = TargetLabels(
        values=np.where(np.isin(IMAGES, labelled), IMAGES % 3, np.nan),
        unit_ids=unit_ids,
        is_labelled=np.isin(IMAGES, labelled),
        is_random_draw=np.isin(IMAGES, drawn),
        is_training=np.isin(IMAGES, training),
        is_selection=np.isin(IMAGES, selection),
    )
    return select_evaluation_set(labels, test_size=50, **options)


@pytest.mark.parametrize(("whole_target", "image_count"), [(False, 50), (True, 100)])
def test_fully_labelled_target_is_evaluated_on_its_test_population(whole_target, image_count):
    evaluation_set = select(IMAGES, drawn=range(30), whole_target=whole_target)
    assert evaluation_set.indices.tolist() == list(range(image_count))
    assert evaluation_set.labels.tolist() == [index % 3 for index in range(image_count)]
    assert evaluation_set.is_random_sample


@pytest.mark.parametrize(
    ("labelled_count", "drawn_count", "is_evaluated_alone"),
    [(49, 20, True), (49, 19, False), (10, 5, True), (10, 4, False)],
)
def test_random_draws_are_evaluated_alone_if_twenty_or_half(labelled_count, drawn_count, is_evaluated_alone):
    evaluation_set = select(range(labelled_count), drawn=range(drawn_count))
    assert len(evaluation_set.indices) == (drawn_count if is_evaluated_alone else labelled_count)
    assert evaluation_set.is_random_sample == is_evaluated_alone


def test_preference_for_random_draws_can_be_disabled():
    evaluation_set = select(range(40), drawn=range(30), prefers_random_sample=False)
    assert len(evaluation_set.indices) == 40 and not evaluation_set.is_random_sample


@pytest.mark.parametrize("role", ["training", "selection"])
def test_unit_of_a_training_or_selection_label_is_excluded(role):
    evaluation_set = select(IMAGES, unit_ids=IMAGES % 25, **{role: [78]})
    assert set(range(50)) - set(evaluation_set.indices) == {3, 28}


def test_labelled_test_split_is_a_random_sample_of_the_whole_target():
    assert select(range(50), whole_target=True).is_random_sample
    assert not select(range(60), whole_target=True).is_random_sample


def test_labels_of_no_class_or_beyond_the_limit_are_masked():
    values = np.array([-1.0, 0.0, 2.0])
    as_classes = mask_unusable_labels(values, is_classification=True, max_magnitude=None)
    np.testing.assert_equal(as_classes, [np.nan, 0, 2])
    as_targets = mask_unusable_labels(values, is_classification=False, max_magnitude=1.5)
    np.testing.assert_equal(as_targets, [-1, 0, np.nan])
