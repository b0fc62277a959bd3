"""The methods for frozen features, on point clouds with known shifts."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from tests.support import point_clouds
from tests.support.cloud_tasks import (
    DRIFT,
    OFFSET,
    ONE_CLASS,
    compute_test_error,
    prepare_cloud_pair,
    train_method,
)
from trainables.methods import label_shift
from trainables.networks.geometry import NeighborGraph

SHIFTS = {
    "offset": (OFFSET, {}),
    "regression offset": (OFFSET, {"numbers": True}),
    "drift": (DRIFT, {}),
    "one class": (ONE_CLASS, {"noise": 0.5, "count": 2000}),
}


@pytest.fixture(scope="module")
def get_shifted_pair(tmp_path_factory):
    """A function that returns the pair for a key of SHIFTS, and the lower test error of the two baselines."""
    cache = {}

    def get(shift_name):
        if shift_name not in cache:
            pair = prepare_cloud_pair(tmp_path_factory.mktemp("clouds"), *SHIFTS[shift_name])
            baselines = (
                train_method(pair.task, "linear-probe"),
                train_method(pair.task, "source-only", steps=100),
            )
            cache[shift_name] = pair, min(compute_test_error(pair, baseline) for baseline in baselines)
        return cache[shift_name]

    return get


def negate_centering(trainer, monkeypatch):
    trainer.method.settings = trainer.settings.model_copy(update={"centring": -trainer.settings.centring})


def negate_label_spreading(trainer, monkeypatch):
    spread_labels = NeighborGraph.spread_labels
    monkeypatch.setattr(
        NeighborGraph, "spread_labels", lambda *args, **kwargs: -spread_labels(*args, **kwargs)
    )


def negate_class_counts(trainer, monkeypatch):
    estimate_counts = label_shift.estimate_log_class_counts
    monkeypatch.setattr(label_shift, "estimate_log_class_counts", lambda logits: -estimate_counts(logits))


@pytest.mark.parametrize(
    ("method", "settings", "shift_name", "negate"),
    [
        ("aligned-probe", {}, "offset", negate_centering),
        ("aligned-probe", {}, "regression offset", negate_centering),
        ("graph", {}, "drift", negate_label_spreading),
        ("aligned-graph", {}, "drift", negate_label_spreading),
        ("anchored-mixture", {}, "drift", negate_label_spreading),
        # With many images and few features, the probe is not underconfident and needs no sharpening.
        ("label-shift", {"sharpening": 1}, "one class", negate_class_counts),
    ],
)
def test_probe_corrects_its_shift_unless_negated(get_shifted_pair, method, settings, shift_name, negate):
    pair, baseline_error = get_shifted_pair(shift_name)
    error = compute_test_error(pair, train_method(pair.task, method, **settings))
    negated_error = compute_test_error(pair, train_method(pair.task, method, mutate=negate, **settings))
    assert error < 0.6 * baseline_error < negated_error


@pytest.mark.parametrize("inputs", [["features"], ["features", "second"]], ids="+".join)
@pytest.mark.parametrize("cloud_options", [{}, {"class_prior": [0.5, 0, 0.5, 0]}, {"numbers": True}], ids=str)
def test_linear_probe_matches_scikit_learn(tmp_path, monkeypatch, cloud_options, inputs):
    # Equal weights disable the bootstrap.
    monkeypatch.setattr(torch.Tensor, "exponential_", lambda weights: weights.fill_(1))
    pair = prepare_cloud_pair(
        tmp_path,
        cloud_options=cloud_options | {"noise": 0.4, "count": 200},
        inputs={"second": {"backbone": point_clouds.SETTINGS["backbone"]}},
    )
    task = pair.select_inputs(inputs)
    source, target = (
        np.hstack([np.load(task.get_array_path(split, input_name))[:, 0] for input_name in inputs])
        for split in ("source_train", "target_test")
    )
    outputs = train_method(task, "linear-probe").method.predict(torch.from_numpy(target))

    reference = LogisticRegression(C=30, class_weight="balanced") if task.classes else Ridge(0.1)
    reference.fit(normalize(source), np.load(task.get_array_path("labels_train")))
    if task.classes:
        assert np.allclose(outputs.softmax(dim=1), reference.predict_proba(normalize(target)), atol=0.02)
    else:
        assert np.allclose(outputs, reference.predict(normalize(target)), atol=1e-3)
