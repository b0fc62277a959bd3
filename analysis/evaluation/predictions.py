"""Decoding of the arrays that a job stores.

A job stores one array per split, named `SPLIT` or `SPLIT.VARIANT`. Outputs are class probabilities (N × K) or
regression values (N). Predictions are class indices or regression values (N).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from analysis.run_store.arrays import Arrays
from analysis.run_store.run_directory import PER_EVALUATION_OUTPUTS
from search_spaces.array_types import Array
from search_spaces.errors import BadInput

TARGET_SPLITS = ("target_test", "target_validate", "target_train")
"""In the order of the image index."""
TARGET_LABELS = "target-labels"
"""The name of the only search objective that reads target labels."""


class ValidationPredictions(NamedTuple):
    """The argument of a study's custom score.

    Attributes:
        target: Class probabilities (N × K) or regression values (N) on the target's validation split.
        source: The same on the source's validation split.
        source_labels: The class indices or regression targets of the source's validation split.
    """

    target: Array
    source: Array
    source_labels: Array


def decode_outputs(stored: Array, class_count: int) -> Array:
    """Expand stored top-k log-probabilities to all `class_count` probabilities, or return regression values.

    The classes outside the top k share the remaining probability equally.

    Raises:
        BadInput: `stored` holds only the predicted classes.
    """
    if not stored.dtype.names:
        return stored.astype(float)
    if "log_probability" not in stored.dtype.names:
        raise BadInput(
            "this run was written by a release that stored no probabilities; run its study with another --out"
        )
    top_count = stored.shape[-1]
    # The stored order breaks ties that rounding has introduced.
    top_probabilities = np.exp(stored["log_probability"].astype(float) - 1e-9 * np.arange(top_count))
    remainder = (1 - top_probabilities.sum(axis=-1, keepdims=True)).clip(0)
    probabilities = np.repeat(remainder / max(class_count - top_count, 1), class_count, axis=-1)
    np.put_along_axis(probabilities, stored["class"].astype(int), top_probabilities, axis=-1)
    return probabilities / probabilities.sum(axis=-1, keepdims=True)


def get_final_array(stored: Arrays, name: str) -> Array:
    """Return a job's array `name` as of its last evaluation."""
    return stored[name][-1] if name in PER_EVALUATION_OUTPUTS else stored[name]


def concatenate_outputs(stored: Arrays, splits: Sequence[str], class_count: int) -> Array:
    """Return a job's final decoded outputs on `splits`, concatenated."""
    return np.concatenate([decode_outputs(get_final_array(stored, split), class_count) for split in splits])


def concatenate_predictions(stored: Arrays, splits: Sequence[str], variant: str = "") -> Array:
    """Return a job's final predictions on those of `splits` that it has, concatenated."""
    names = [f"{split}.{variant}" if variant else split for split in splits]
    parts = [get_final_array(stored, name) for name in names if name in stored]
    return np.concatenate(parts) if parts else np.empty(0)


def parse_variants(array_names: Iterable[str]) -> list[str]:
    """Return the distinct variants among `array_names`, in order."""
    variants = (name.partition(".")[2] for name in array_names)
    return [variant for variant in dict.fromkeys(variants) if variant]
