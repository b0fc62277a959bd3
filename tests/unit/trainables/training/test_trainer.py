"""The training loop: seeding, resuming, learning-rate decay and brief evaluations."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from search_spaces.errors import BadInput
from tests.support.helpers import have_equal_weights
from tests.support.trainers import (
    METHOD_CASES,
    add_labels_and_motion,
    build_trainer,
    train_to_completion,
    truncate_task,
)
from trainables.method import Method, Settings, descend
from trainables.registry import BRIEF_SCORES, METHODS
from trainables.training import checkpoint
from trainables.training.trainer import Trainer

LR = 0.01


@pytest.fixture(scope="module")
def tasks(tasks):
    return {task_type: truncate_task(task, 24) for task_type, task in tasks.items()}


class PartlyScheduled(Method):
    """A linear classifier with its optimizers in a list, and a scheduler for the second one in a dict."""

    settings_class = Settings

    def __init__(self, settings, task, parents):
        super().__init__(settings, task, parents)
        self.linear = nn.Linear(math.prod(task.shape), len(task.classes))
        self.optimizers = [torch.optim.Adam([parameter], LR) for parameter in self.parameters()]
        self.schedulers = {
            "bias": torch.optim.lr_scheduler.StepLR(self.optimizers[1], step_size=3, gamma=0.5)
        }

    def update(self, batch):
        loss = F.cross_entropy(self.predict(batch.source), batch.labels)
        descend(loss, *self.optimizers)
        self.schedulers["bias"].step()
        return {"source": loss}

    def predict(self, images):
        return self.linear(images.flatten(1))


def resume_halfway(original, resumed, path):
    """Train `original` for one interval, pass its checkpoint through `path` to `resumed`, and finish both."""
    original.train_and_evaluate()
    checkpoint.write(str(path), original.get_state())
    train_to_completion(original)
    resumed.load_state(checkpoint.read(str(path)))
    torch.manual_seed(123)  # The result must not depend on the process's random state.
    train_to_completion(resumed)


@pytest.mark.parametrize(("task_type", "name", "settings"), METHOD_CASES)
def test_resumed_training_is_bit_identical(tasks, tmp_path, task_type, name, settings):
    settings = settings | {"augmentation": 1.0, "lr_decay": True}
    original = build_trainer(tasks[task_type], name, **settings)
    resumed = build_trainer(tasks[task_type], name, **settings)
    initial_weights = {key: tensor.clone() for key, tensor in original.get_state()["weights"].items()}
    resume_halfway(original, resumed, tmp_path / "state.pt")

    final_weights = original.get_state()["weights"]
    assert have_equal_weights(final_weights, resumed.get_state()["weights"])
    assert original.losses == resumed.losses
    assert original.evaluation.metrics == resumed.evaluation.metrics
    assert not original.evaluation.diverged
    assert not have_equal_weights(final_weights, {key: initial_weights[key] for key in final_weights})


def test_checkpoint_restores_optimizers_and_schedulers_in_containers(tasks, tmp_path):
    arguments = f"{__name__}:PartlyScheduled", {"steps": 8, "evaluations": 2}, tasks["classification"]
    original, resumed = Trainer(*arguments), Trainer(*arguments)
    resume_halfway(original, resumed, tmp_path / "state.pt")
    assert have_equal_weights(original.method.state_dict(), resumed.method.state_dict())


def test_checkpoint_with_flipped_bit_is_rejected(tasks, tmp_path):
    path = tmp_path / "state.pt"
    checkpoint.write(str(path), build_trainer(tasks["classification"], "source-only").get_state())
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(checkpoint.UnreadableCheckpointError, match=r"state\.pt"):
        checkpoint.read(str(path))


def test_lr_decay_applies_only_to_optimizers_without_scheduler(tasks):
    settings = {"steps": 8, "evaluations": 1, "lr_decay": True}
    trainer = train_to_completion(Trainer(f"{__name__}:PartlyScheduled", settings, tasks["classification"]))
    unscheduled_lr, scheduled_lr = (
        optimizer.param_groups[0]["lr"] for optimizer in trainer.method.optimizers
    )
    assert scheduled_lr == pytest.approx(LR * 0.5**2)  # StepLR halves it after steps 3 and 6.
    assert unscheduled_lr == pytest.approx(LR * (1 + math.cos(math.pi * 7 / 8)) / 2)


@pytest.mark.parametrize(("seed", "lr", "is_paired"), [(1, 0.2, True), (2, 0.1, False), (2, 0.2, False)])
def test_initialization_and_batches_depend_on_seed_only(tasks, seed, lr, is_paired):
    path, task = METHODS["classification"]["coral"], tasks["classification"]
    reference = Trainer(path, {"steps": 8, "lr": 0.1}, task, seed=1)
    other = Trainer(path, {"steps": 8, "lr": lr}, task, seed=seed)
    assert have_equal_weights(reference.method.state_dict(), other.method.state_dict()) == is_paired
    assert torch.equal(reference.batches[3].source, other.batches[3].source) == is_paired


@pytest.mark.parametrize(
    ("name", "message"),
    [("dann", "needs the checkpoint of source-only"), ("fine-tuning", "needs a backbone")],
)
def test_trainer_rejects_method_without_its_prerequisite(tasks, name, message):
    with pytest.raises(BadInput, match=message):
        Trainer(METHODS["classification"][name], {}, tasks["classification"])


@pytest.mark.parametrize("name", ["source-only", "cyclic-gan"])
def test_brief_evaluation_changes_neither_weights_nor_final_metrics(tasks, name):
    full = build_trainer(tasks["steering"], name, augmentation=1.0)
    brief = build_trainer(tasks["steering"], name, augmentation=1.0)
    _, full_evaluation = full.train_and_evaluate()
    _, brief_evaluation = brief.train_and_evaluate(brief=True)
    assert brief_evaluation.metrics.items() < full_evaluation.metrics.items()
    assert not {"mirror", "distance"} & brief_evaluation.metrics.keys()

    _, full_evaluation = full.train_and_evaluate()
    _, brief_evaluation = brief.train_and_evaluate(brief=True)
    assert brief_evaluation.metrics == full_evaluation.metrics
    assert have_equal_weights(full.get_state()["weights"], brief.get_state()["weights"])


def test_brief_evaluations_compute_registered_brief_scores(tasks):
    names = set()
    for task in tasks.values():
        _, evaluation = build_trainer(add_labels_and_motion(task), "source-only").train_and_evaluate(
            brief=True
        )
        names |= evaluation.metrics.keys()
    assert names == set(BRIEF_SCORES)
