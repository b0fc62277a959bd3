"""Methods behave as their papers and settings specify."""

import pytest
import torch
from torch import nn

from search_spaces.schema import TaskSpec
from sweep.config.options import RunOptions
from sweep.config.settings import resolve_method_settings
from sweep.config.study import load_study
from tests.support.helpers import have_equal_weights
from tests.support.trainers import (
    add_labels_and_motion,
    build_trainer,
    get_trained_state,
    train_to_completion,
    train_without_evaluation,
)
from trainables.methods.coral import Coral
from trainables.methods.mcc import Mcc
from trainables.methods.translation import ThresholdLoops
from trainables.training import checkpoint
from trainables.training.trainer import Trainer


def clone_tensors(named_tensors):
    return {name: tensor.clone() for name, tensor in dict(named_tensors).items()}


@pytest.mark.parametrize("budget", ["smoke", "quick", "full"])
@pytest.mark.parametrize(
    ("study_name", "family", "expected"),
    [
        ("paper2", "digits", "falling"),
        ("paper2", "photos", "rising"),
        ("distortions", "photos", "rising"),
        ("hypotheses", "digits", "falling"),
        ("hypotheses", "photos", "rising"),
        ("methods", "photos", "rising"),
    ],
)
def test_coral_weight_falls_on_digits_only(study_name, family, expected, budget):
    with load_study(RunOptions(study=study_name, budget=budget)) as study:
        sources = study.get_config_sources(family, TaskSpec(source="a", target="b"))
    assert resolve_method_settings("coral", Coral, sources).values["coral_schedule"] == expected


def test_adda_does_not_change_frozen_modules_or_their_statistics(tasks):
    trainer = build_trainer(tasks["classification"], "adda", augmentation=1.0)
    frozen = nn.ModuleList([trainer.method.source_encoder, trainer.method.head])
    initial_state = clone_tensors(frozen.state_dict())
    assert any("running_mean" in name for name in initial_state)
    train_to_completion(trainer)
    assert have_equal_weights(initial_state, frozen.state_dict())
    assert all(parameter.grad is None for parameter in frozen.parameters())


def test_adda_updates_encoder_every_fourth_step(tasks):
    trainer = build_trainer(tasks["classification"], "adda")
    encoder_steps = [step for step in range(8) if "encoder" in trainer.train(range(step, step + 1))]
    assert encoder_steps == [3, 7]


def test_adabn_estimates_target_statistics_and_changes_no_parameter(tasks):
    trainer = build_trainer(tasks["steering"], "adabn", steps=16)  # Exactly one epoch.
    method = trainer.method
    initial_parameters = clone_tensors(method.named_parameters())
    train_without_evaluation(trainer)
    block = method.encoder.blocks[0]
    maps = trainer.data.target_train.map(
        lambda frames: block.convolution(method.normalize_inputs(frames, "target"))
    )
    assert torch.allclose(block.norm.running_mean, maps.mean(dim=(0, 2, 3)), atol=1e-4)
    assert have_equal_weights(initial_parameters, dict(method.named_parameters()))


@pytest.mark.parametrize("task_type", ["classification", "steering"])
def test_adabn_predicts_source_as_its_parent_does(tasks, task_type):
    parent = checkpoint.load_method(get_trained_state(tasks[task_type], "source-only"), tasks[task_type])
    parent.eval().to(memory_format=torch.channels_last)
    trainer = train_without_evaluation(build_trainer(tasks[task_type], "adabn"))
    split = trainer.data.source_validate
    assert torch.equal(split.map(trainer.method.predict_source), split.map(parent.predict_source))
    assert not torch.allclose(split.map(trainer.method.predict), split.map(parent.predict), atol=1e-3)


@pytest.mark.parametrize(("statistics", "is_independent"), [("per-domain", True), ("shared", False)])
def test_source_features_depend_on_target_only_with_shared_statistics(tasks, statistics, is_independent):
    trainer = build_trainer(tasks["classification"], "dann", statistics=statistics)
    batch = trainer.batches[0]
    features, _ = trainer.method.encode_both(batch, batch.target)
    features_with_other_target, _ = trainer.method.encode_both(batch, 1 - batch.target)
    assert torch.equal(features, features_with_other_target) == is_independent


class MccAfterCoral(Mcc):
    starts_from = ("coral",)


def test_fine_tuning_starts_from_declared_parent(tasks):
    task = tasks["classification"]
    parent_state = get_trained_state(task, "coral")
    trainer = Trainer(f"{__name__}:MccAfterCoral", {"steps": 1}, task, parents={"coral": parent_state})
    assert torch.equal(trainer.method.head.weight, parent_state["weights"]["head.weight"])


@pytest.mark.parametrize(
    ("is_loss_high", "expected_order", "capped_round_count", "round_count"),
    [(False, "DGDGDG", 0, 3), (True, "DDDGGG", 1, 1)],
)
def test_threshold_loop_runs_at_least_one_and_at_most_max_steps(
    is_loss_high, expected_order, capped_round_count, round_count
):
    loops = ThresholdLoops(max_steps=3)
    order = ""
    for _ in range(6):
        order += "G" if loops.is_generator_loop else "D"
        loops.record_step(is_loss_high)
    assert order == expected_order
    assert (loops.capped_round_count, loops.round_count) == (capped_round_count, round_count)


def test_only_middle_layers_train_after_autoencoder_stage(tasks):
    trainer = build_trainer(
        tasks["steering"], "translation", steps=21, autoencoder_init=True, threshold="balanced"
    )
    assert set(trainer.train(range(5))) == {"autoencoders"}
    generator = trainer.method.gan.generators["target"]
    initial_parameters = clone_tensors(generator.named_parameters())
    trainer.train(range(5, 8))
    changed_modules = {
        name.partition(".")[0]
        for name, parameter in generator.named_parameters()
        if not torch.equal(parameter, initial_parameters[name])
    }
    assert changed_modules == {"middle"}


@pytest.mark.parametrize("name", ["self-training", "labelled-self-training"])
def test_mean_teacher_predicts_with_moving_average_of_student(tasks, name):
    task = add_labels_and_motion(tasks["regression"])
    trainer = build_trainer(task, name, teacher_rate=0.25, lr_decay=False, evaluations=1)
    method = trainer.method
    expected_weight = method.head.weight.detach().clone()
    student_weights = []

    def record_student_weight(*_):
        student_weights.append(method.student.head.weight.detach().clone())

    method.optimiser.register_step_post_hook(record_student_weight)
    train_to_completion(trainer)
    steps_per_update = 2 if method.uses_labels else 1
    assert len(student_weights) == 8 * steps_per_update
    assert not any(map(torch.equal, student_weights, student_weights[1:]))
    for student_weight in student_weights[::steps_per_update]:
        expected_weight = 0.75 * expected_weight + 0.25 * student_weight
    torch.testing.assert_close(method.head.weight, expected_weight)

    images = trainer.data.target_test[torch.arange(8)]
    restored = checkpoint.load_method(trainer.get_state(), task).eval()
    torch.testing.assert_close(restored.predict(images), method.head(method.encode(images, "target")))
    assert not torch.allclose(method.predict(images), method.student.predict(images))


def test_mean_teacher_predicts_with_weights_stored_under_fine_tuning_keys(tasks):
    """Models of an earlier release hold the student under these keys, and predict with it."""
    task = tasks["regression"]
    fine_tuned = train_without_evaluation(build_trainer(task, "coral"))
    state = build_trainer(task, "self-training").get_state()
    state |= {"weights": fine_tuned.get_state()["weights"], "optimisers": {}}
    restored = checkpoint.load_method(state, task).eval()
    images = fine_tuned.data.target_test[torch.arange(8)]
    torch.testing.assert_close(restored.predict(images), fine_tuned.method.predict(images))
    assert have_equal_weights(restored.encoder.state_dict(), fine_tuned.method.encoder.state_dict())
