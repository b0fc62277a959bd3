"""Optical flow as a steering signal, on synthetic and on real driving videos."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from sweep.driver.summary import publish_results
from tests.support.helpers import REAL_DATA, needs_real_data, prepare_study, run_in_process
from tests.support.trainers import override_setting, train_without_evaluation
from trainables.datasets import optical_flow
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.registry import METHODS
from trainables.training.trainer import Trainer

FRAME_WIDTH = 160


@cache
def generate_panorama(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 1000)), 2, mode="wrap")
    return 100 + 25 * noise / noise.std()


def render_view(panorama, heading):
    """Return the frame that starts at column `heading`, which may be fractional, of a cyclic panorama."""
    first_column, fraction = divmod(heading, 1)
    columns = panorama.take(int(first_column) + np.arange(FRAME_WIDTH + 1), axis=1, mode="wrap")
    return (1 - fraction) * columns[:, :-1] + fraction * columns[:, 1:]


def write_video(directory, seed, frame_count=400, labelled=True, shuffled=False, marker_value=255):
    """Write a video whose panning speed and marker position both follow the angle. Return the angles."""
    directory.mkdir()
    angles = 0.2 * np.sin(np.arange(frame_count) / 5 + seed)
    headings = np.cumsum(20 * angles)
    if shuffled:
        order = np.random.default_rng(seed).permutation(frame_count)
        angles, headings = angles[order], headings[order]
    names = [f"{index}.png" for index in range(frame_count)]
    for name, angle, heading in zip(names, angles, headings, strict=True):
        frame = render_view(generate_panorama(seed), heading)
        marker_center = round(FRAME_WIDTH / 2 + 250 * angle)
        frame[28:, marker_center - 12 : marker_center + 12] = marker_value
        Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(directory / name, compress_level=0)
    if labelled:
        pd.DataFrame({"path": names, "steering_radians": angles}).to_csv(directory / "log.csv", index=False)
    return angles


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    directory = tmp_path_factory.mktemp("motion") / "source"
    write_video(directory, seed=0)
    return directory


@given(st.floats(-7, 7), st.integers(0, 20))
def test_horizontal_flow_has_subpixel_accuracy(shift, seed):
    panorama = generate_panorama(seed)
    frames = np.stack([render_view(panorama, 0), render_view(panorama, shift) + 20]).astype(np.float32)
    assert optical_flow.compute_horizontal_flow(frames).item() == pytest.approx(shift, abs=0.2)


def test_flow_selects_model_and_estimates_correlation_without_labels(source, tmp_path, capsys):
    target = tmp_path / "target"
    angles = write_video(target, seed=1, labelled=False)
    results = run_in_process(
        "methods",
        tmp_path / "run",
        source=source,
        target=target,
        budget="smoke",
        only=["source-only"],
        set={"steps": 60},
    )
    assert set(results.methods.query("method == 'source-only'")["selected_by"]) == {"motion"}

    keys = results.trials.query("stage == 'confirm'")["key"]
    summed_predictions = sum(results.predictions(key)["prediction"] for key in keys)
    true_angles = angles[summed_predictions.index.str.removesuffix(".png").astype(int)]
    estimate = results.methods.query("metric == 'estimated-pearson' and recommended")["mean"].item()
    assert estimate == pytest.approx(np.corrcoef(summed_predictions, true_angles)[0, 1], abs=0.03)
    publish_results(results)
    assert "with the video's horizontal optical flow" in capsys.readouterr().out


def test_single_block_test_split_gets_no_bootstrap_interval(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    write_video(source, seed=0, frame_count=100)
    write_video(target, seed=1, frame_count=100)
    results = run_in_process(
        "methods",
        tmp_path / "run",
        source=source,
        target=target,
        budget="smoke",
        only=["source-only"],
        trials=0,
    )
    rows = results.methods.query("metric == 'mse'")
    assert rows["mean"].notna().all()
    assert rows[["test_low", "test_high", "gain_low", "gain_high"]].isna().all(axis=None)


def test_follow_motion_learns_target_only_marker_unless_loss_is_negated(source, tmp_path):
    write_video(tmp_path / "target", seed=1, marker_value=0)
    pair = prepare(
        open_domain(str(source)), open_domain(str(tmp_path / "target")), DataSettings(image_size=(8, 24))
    )

    def train_and_correlate(trainer):
        train_without_evaluation(trainer)
        predictions = trainer.data.target_test.map(trainer.method.predict)
        return np.corrcoef(predictions, pair.image_index["values"][: len(predictions)])[0, 1]

    baseline = Trainer(
        METHODS["steering"]["source-only"], {"steps": 60, "width": 0.25, "lr": 3e-3}, pair.task
    )
    assert train_and_correlate(baseline) < 0.5

    path, parents = METHODS["steering"]["follow-motion"], {"source-only": baseline.get_state()}
    assert train_and_correlate(Trainer(path, {"steps": 60}, pair.task, parents=parents)) > 0.8
    negated = Trainer(path, {"steps": 60}, pair.task, parents=parents)
    override_setting(negated, "motion_weight", -3)
    assert not train_and_correlate(negated) > 0.8


def test_shuffled_frames_disable_motion_metric(source, tmp_path):
    write_video(tmp_path / "target", seed=1, shuffled=True)
    (task,) = prepare_study(
        "methods", source=source, target=tmp_path / "target", budget="smoke"
    ).tasks.values()
    assert task.info.recommend_by == "combined"
    assert "motion" not in task.info.validators
    assert "too little steady motion" in " ".join(task.info.notes)


@needs_real_data
def test_flow_correlates_with_real_steering_angles():
    source = open_domain("udacity-lake", REAL_DATA).select(np.arange(400))  # Only the target is under test.
    target = open_domain("udacity-ch2", REAL_DATA)
    pair = prepare(source, target, DataSettings(image_size=(8, 16), max_images=128))
    flow = np.load(pair.task.get_array_path("motion_test"))
    assert np.corrcoef(flow, pair.image_index["values"][: len(flow)])[0, 1] > 0.9
