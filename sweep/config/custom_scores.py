"""Custom label-free scores. The driver computes them from stored outputs, so they need no retraining."""

import math

import numpy as np
import torch

from analysis.evaluation.predictions import TARGET_LABELS, ValidationPredictions, decode_outputs
from analysis.run_store.arrays import Arrays
from search_spaces.errors import BadInput
from search_spaces.metric_specs import METRIC_SPECS
from trainables.datasets.preparation import DomainPair
from trainables.registry import SCORES
from trainables.task_types import TASK_TYPES
from trainables.user_code import CodeClosure, describe_error, load_object

BUILTIN_SCORES = [name for names in SCORES.values() for name in names]

RESERVED_NAMES = {
    "step",
    "seconds",
    "evaluation-seconds",
    "rejected",
    TARGET_LABELS,
    *METRIC_SPECS,
    *BUILTIN_SCORES,
}
"""The names of the built-in columns of a learning curve, and of selection rules."""
RESERVED_PREFIXES = ("loss/", "target-")

DUMMY_FEATURE_COUNT = 8


class CustomScore:
    """A user's function of `ValidationPredictions`.

    Args:
        name: The score's name in the study.
        import_path: The function, as `module:name`.

    Raises:
        BadInput: If `name` is reserved, or the function cannot be imported.
    """

    def __init__(self, name: str, import_path: str) -> None:
        if name in RESERVED_NAMES or name.startswith(RESERVED_PREFIXES):
            raise BadInput(f"scores: the name {name} is taken; choose another")
        self.name = name
        self._function = load_object(import_path, "score")
        self.code_digest = CodeClosure(import_path).digest

    def compute(self, outputs: Arrays, pair: DomainPair) -> float | None:
        """Compute the score from one evaluation's outputs on both validation splits.

        Returns:
            The score, NaN if an output is not finite, or None if the function does not support the task.

        Raises:
            BadInput: If the function raises an exception.
        """
        task = pair.task
        target_outputs = decode_outputs(outputs["target_validate"], len(task.classes))
        source_outputs = decode_outputs(outputs["source_validate"], len(task.classes))
        if not (np.isfinite(target_outputs).all() and np.isfinite(source_outputs).all()):
            return math.nan
        source_labels = pair.image_index["source_values"].astype(TASK_TYPES[task.kind].label_dtype)
        try:
            value = self._function(ValidationPredictions(target_outputs, source_outputs, source_labels))
            return None if value is None else float(value)
        except Exception as error:
            raise BadInput(f"the score {self.name} failed: {describe_error(error)}") from error

    def supports_task(self, pair: DomainPair) -> bool:
        """Call the function on an untrained head's outputs, which also exposes its errors before training."""
        task_type = TASK_TYPES[pair.task.kind]
        outputs = {}
        with torch.no_grad():
            head = task_type.build_head(DUMMY_FEATURE_COUNT, pair.task)
            for split in ("target_validate", "source_validate"):
                features = torch.randn(pair.split_sizes[split], DUMMY_FEATURE_COUNT)
                outputs[split] = task_type.serialize_outputs(head(features))
        return self.compute(outputs, pair) is not None
