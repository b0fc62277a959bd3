"""The round trip of class probabilities through their stored form."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from analysis.evaluation.predictions import decode_outputs
from analysis.run_store.run_directory import to_point_predictions
from trainables.task_types import TASK_TYPES


@given(st.sampled_from([2, 10, 31, 1000]), st.floats(0.001, 30), st.integers(0, 1000))
def test_stored_probabilities_are_small_accurate_and_keep_the_prediction(class_count, logit_sd, seed):
    logits = np.random.default_rng(seed).normal(0, logit_sd, (20, class_count)).astype(np.float32)
    stored = TASK_TYPES["classification"].serialize_outputs(torch.from_numpy(logits))
    assert stored.nbytes <= 20 * 128
    assert (to_point_predictions(stored) == logits.argmax(axis=1)).all()
    decoded, expected = decode_outputs(stored, class_count), special.softmax(logits.astype(float), axis=1)
    is_top_class = stats.rankdata(-logits, "ordinal", axis=1) <= 32
    assert np.allclose(np.log(decoded[is_top_class]), np.log(expected[is_top_class]), rtol=2e-3, atol=2e-3)
    assert np.allclose(decoded.sum(axis=1), 1)
