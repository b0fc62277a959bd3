"""Loads a task's images and label records, and selects the images to label next."""

import numpy as np

from analysis.evaluation.loader import TaskEvaluator
from analysis.model_selection import active_learning
from analysis.model_selection.recommendation import (
    Recommendation,
)
from analysis.run_store.label_store import LabelRecord
from search_spaces.array_types import Array
from search_spaces.errors import BadInput


def suggest_training_images(evaluator: TaskEvaluator, recommendation: Recommendation, count: int) -> Array:
    """Return the indices of the `count` images whose labels would help training most.

    Raises:
        BadInput: Too few images are left, or the run has neither embeddings nor a recommended model.
    """
    model = recommendation.ensemble
    if evaluator.sample_index:
        embeddings = evaluator.sample_index.embeddings
    elif model:
        embeddings = active_learning.embed_outputs(model.target_outputs)
    else:
        raise BadInput(
            "cannot cluster the images: the run stores no embeddings, and nothing is recommended: "
            f"{recommendation.failure_reason}"
        )
    return active_learning.select_training_images(
        _load_image_pool(evaluator),
        embeddings,
        count,
        probabilities=model.target_outputs if model and evaluator.info.classes else None,
        weight_by_uncertainty=evaluator.info.semi_supervised_method is not None,
    )


def suggest_evaluation_images(evaluator: TaskEvaluator, count: int) -> tuple[Array, Array]:
    """Apply `active_learning.draw_evaluation_images` to the task, seeded by the run's replicate number."""
    pool = _load_image_pool(evaluator)
    return active_learning.draw_evaluation_images(pool, count, seed=evaluator.run.manifest.replicate)


def _load_image_pool(evaluator: TaskEvaluator) -> active_learning.ImagePool:
    image_ids = evaluator.run.get_labels(evaluator.task)["image_ids"]
    records, empty_record = evaluator.run.get_label_state(evaluator.task).labels, LabelRecord("")
    return active_learning.ImagePool(
        indices=evaluator.sample_index.indices if evaluator.sample_index else np.arange(len(image_ids)),
        image_ids=image_ids,
        records=[records.get(image_id, empty_record) for image_id in image_ids.tolist()],
        test_size=evaluator.info.sizes["target_test"],
    )
