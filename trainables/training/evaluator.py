"""Evaluation during training: unsupervised metrics, and the predictions that the driver scores later."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.batching.batches import JobData
from trainables.batching.pixels import to_uint8_pixels
from trainables.method import Method
from trainables.networks.geometry import find_nearest_neighbors, normalize_features
from trainables.task_types import TASK_TYPES
from trainables.task_types.base import ValidationOutputs

NEIGHBOR_COUNT = 5
MAX_NEIGHBOR_CANDIDATES = 2000
"""Per split, the number of frozen features among which the `neighbours` metric searches."""


@dataclass
class EvaluationResult:
    """The result of one evaluation.

    Attributes:
        metrics: Unsupervised metrics on the target and supervised metrics on the source, by name.
        outputs: Serialized predictions under `SPLIT` or `SPLIT.VARIANT`, and example images under `frames`.
        collapsed: Whether the model's predictions are nearly constant on both domains.
        diverged: Whether any loss, output or metric is not finite.
        seconds: The wall-clock duration of the evaluation.
    """

    metrics: dict[str, float] = field(default_factory=dict)
    outputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    collapsed: bool = False
    diverged: bool = False
    seconds: float = 0.0


@torch.no_grad()
def evaluate_method(
    method: Method, data: JobData, *, is_final: bool, every_split: bool = False, brief: bool = False
) -> EvaluationResult:
    """Evaluate `method`, and leave it in evaluation mode.

    Args:
        method: The model to evaluate.
        data: The job's splits.
        is_final: Whether to also predict on the test splits.
        every_split: With `is_final`, whether to also predict on the target's training split.
        brief: Whether to compute only the metrics that need one pass over the target's validation split.

    Returns:
        The metrics and predictions.
    """
    start_time = time.perf_counter()
    method.eval()
    torch.manual_seed(0)  # Every job is evaluated on the same random augmentations.
    evaluator = _Evaluator(method, data)
    result = evaluator.result
    result.metrics |= method.measure_briefly(data) if brief else method.measure(data)
    if method.predicts:
        evaluator.validate(brief)
        if is_final:
            evaluator.predict_test_splits(every_split)
    examples = method.render_examples(data)
    if examples is not None:
        result.outputs["frames"] = _tile_images(examples)
    result.diverged |= not all(math.isfinite(value) for value in result.metrics.values())
    result.seconds = time.perf_counter() - start_time
    return result


def _tile_images(images: Tensor) -> NDArray[Any]:
    """Join images of shape (rows, columns, C, H, W) into one uint8 image."""
    grid = images.permute(2, 0, 3, 1, 4).flatten(3, 4).flatten(1, 2)
    return to_uint8_pixels(grid[None])[0]


class _Evaluator:
    """Accumulates one `EvaluationResult`."""

    def __init__(self, method: Method, data: JobData) -> None:
        self.method = method
        self.data = data
        self.task_type = TASK_TYPES[data.task.kind]
        self.result = EvaluationResult()

    def validate(self, brief: bool) -> None:
        method, data, result = self.method, self.data, self.result
        features, target_outputs = self._embed_target()
        self._store_outputs("target_validate", target_outputs)
        source_outputs = None
        if not brief:
            source_outputs = data.source_validate.map(method.predict_source)
            self._store_outputs("source_validate", source_outputs)
        result.diverged |= not features.isfinite().all()
        if result.diverged:
            return

        result.collapsed = self._is_collapsed(target_outputs)
        scores = self.task_type.compute_brief_scores(
            data.task, target_outputs, data.optical_flow.get("validate")
        )
        if source_outputs is not None:
            scores |= self._compute_full_scores(features, target_outputs, source_outputs)
            combined_names = self.task_type.combined_scores
            scores["combined"] = sum(scores[name] for name in combined_names) / len(combined_names)
        result.metrics |= scores

    def predict_test_splits(self, every_split: bool) -> None:
        method, data, result = self.method, self.data, self.result
        test_outputs = data.target_test.map(method.predict)
        self._store_outputs("target_test", test_outputs)
        result.metrics |= self.task_type.estimate_test_metrics(test_outputs, data.optical_flow.get("test"))

        variant_splits = {"target_test": data.target_test}
        if every_split:
            self._store_outputs("target_train", data.target_train.map(method.predict))
            variant_splits["target_train"] = data.target_train
        variant_splits["target_validate"] = data.target_validate
        for variant, predict in method.get_variants().items():
            for name, split in variant_splits.items():
                self._store_outputs(f"{name}.{variant}", split.map(predict))

        for name, split in data.extra_test_splits.items():
            if split.digest == data.target_test.digest:
                result.outputs[name] = result.outputs["target_test"]
            else:
                self._store_outputs(name, split.map(method.predict))

    def _store_outputs(self, name: str, outputs: Tensor) -> None:
        self.result.diverged |= not outputs.isfinite().all()
        self.result.outputs[name] = self.task_type.serialize_outputs(outputs)

    def _embed_target(self) -> tuple[Tensor, Tensor]:
        split = self.data.target_validate
        chunks = [self.method.embed(split[indices]) for indices in split.get_index_chunks()]
        features, outputs = zip(*chunks, strict=True)
        return torch.cat(features), torch.cat(outputs)

    def _is_collapsed(self, target_outputs: Tensor) -> bool:
        source_labels = self.data.labels_train
        if not self.task_type.is_constant(target_outputs, source_labels):
            return False
        # The target may really have a single class, so the outputs on source images must be constant too.
        return self.task_type.is_constant(self.data.source_validate.map(self.method.predict), source_labels)

    def _compute_full_scores(
        self, features: Tensor, target_outputs: Tensor, source_outputs: Tensor
    ) -> dict[str, float]:
        split, predict = self.data.target_validate, self.method.predict
        outputs = ValidationOutputs(
            target=target_outputs,
            target_features=features,
            source=source_outputs,
            source_labels=self.data.labels_validate,
            predict_flipped_target=lambda: split.map(lambda images: predict(images.flip(3))),
        )
        scores = self.task_type.compute_scores(self.data.task, outputs)
        scores["consistency"] = self.task_type.compute_agreement(
            target_outputs, split.map(predict, perturb=True)
        )
        scores["neighbours"] = self._compute_neighbor_agreement(features, target_outputs)
        return scores

    def _compute_neighbor_agreement(self, features: Tensor, outputs: Tensor) -> float:
        """Compute the agreement between each target image's prediction and its nearest neighbors'."""
        data = self.data
        if data.task.frozen:
            # Frozen features do not depend on the method, and are cheap enough to use more images.
            splits = data.target_validate, data.target_train
            inputs = torch.cat([split[split.get_spaced_indices(MAX_NEIGHBOR_CANDIDATES)] for split in splits])
            features = normalize_features(inputs, data.task)
            outputs = self.method.predict(inputs)
        features = features.reshape(len(features), -1)
        neighbors = find_nearest_neighbors(features - features.mean(dim=0), NEIGHBOR_COUNT)
        indices = torch.arange(len(neighbors), device=neighbors.device).repeat_interleave(neighbors.shape[1])
        return self.task_type.compute_agreement(outputs[indices], outputs[neighbors.flatten()])
