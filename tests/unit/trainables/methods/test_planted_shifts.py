"""Every method undoes a shift of the type that it is designed for, and fails to with its loss negated.

The networks have no batch norm wherever its statistics alone could produce the improvement.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from tests.support.planted_shifts import (
    generate_background_shift,
    generate_contrast_shift,
    generate_distractor_shift,
    generate_inversion_shift,
    prepare_shifted_pair,
)
from tests.support.trainers import UNSUPERVISED_PIXEL_METHODS, override_setting, train_without_evaluation
from trainables.batching.batches import Batch
from trainables.losses import coral_loss, reverse_gradient
from trainables.method import load_method_class
from trainables.registry import METHODS
from trainables.training.trainer import Trainer

MAX_ERROR_RATIO = 0.6
"""The largest passing error, relative to the lower of source-only's and the constant baseline's."""


# A mutation is a function of a trainer and a MonkeyPatch that breaks the method before it trains.


def negate_weight(name):
    def mutate(trainer, monkeypatch):
        override_setting(trainer, name, -getattr(trainer.settings, name))

    return mutate


def negate_function(path):
    def mutate(trainer, monkeypatch):
        function = pkgutil.resolve_name(path)
        monkeypatch.setattr(path, lambda *arguments: -function(*arguments))

    return mutate


negate_encoder_loss = negate_function("trainables.methods.adda.Adda.encoder_loss")


def negate_generator_loss(trainer, monkeypatch):
    gan = trainer.method.gan
    adversarial_loss = gan.adversarial_loss
    monkeypatch.setattr(gan, "adversarial_loss", lambda logits: [-loss for loss in adversarial_loss(logits)])


def negate_translated_loss(trainer, monkeypatch):
    """Reverse this loss's gradient, since it shares its weight with the source loss."""
    predict_angles = trainer.method.predict_angles

    def predict_with_reversal(source, translated):
        source_angles, translated_angles = predict_angles(source, translated)
        return source_angles, reverse_gradient(translated_angles, 1)

    monkeypatch.setattr(trainer.method, "predict_angles", predict_with_reversal)


def replace_target_with_source(trainer, monkeypatch):
    monkeypatch.setattr(Batch, "target", Batch.source)


def maximize_loss(trainer, monkeypatch):
    for group in trainer.method.optimiser.param_groups:
        group["maximize"] = True


LENET = {"steps": 60, "width": 0.3}
CONVNET = dict(LENET, network="convnet")
REGRESSOR = {"steps": 60, "width": 0.25, "lr": 3e-3}
ADDA = {
    "steps": 80,
    "lr": 5e-4,
    "lr_decay": True,
    "discriminator_lr": 2e-3,
    "discriminator_width": 64,
    "encoder_interval": 1,
}
DANN = {"steps": 100, "lr": 5e-4, "domain_weight": 1, "discriminator_width": 256}
GAN = {"batch_size": 8, "lr_decay": True, "discriminator_lr": 2e-3, "cycle_weight": 10}
TRANSLATION = dict(GAN, steps=80, width=0.4, lr=2e-2, threshold="balanced", skip_connections=True)


@dataclass
class Case:
    task_type: str
    name: str
    settings: dict
    shift: Callable = generate_distractor_shift
    mutation: Callable | None = None
    parent_settings: dict = field(default_factory=dict)
    """By method name, where they differ from the default source-only model."""
    seed_count: int = 1
    """The test takes the median error over this many seeds."""

    def __str__(self):
        return f"{self.task_type}-{self.name}"

    @property
    def pair(self):
        return prepare_shifted_pair(self.task_type, self.shift)

    def get_parent(self, name):
        defaults = {"source-only": REGRESSOR if self.task_type == "steering" else LENET}
        return Case(self.task_type, name, (defaults | self.parent_settings)[name], self.shift)


BASELINE_CASES = [
    Case("classification", "source-only", LENET),
    Case("regression", "source-only", LENET),
    Case("steering", "source-only", REGRESSOR, shift=generate_inversion_shift),
]
# The CORAL parent has not adapted and the anchor is weak, so any improvement is due to the adversarial loss.
ADDA_CORAL_CASE = Case(
    "classification",
    "adda-coral",
    dict(ADDA, anchor_weight=0.001),
    mutation=negate_encoder_loss,
    parent_settings={"coral": dict(LENET, coral_weight=0)},
)
ADABN_CASE = Case(
    "classification",
    "adabn",
    {"steps": 10},
    shift=generate_contrast_shift,
    mutation=replace_target_with_source,
    parent_settings={"source-only": CONVNET},
)
ADAPTATION_CASES = [
    Case(
        "classification",
        "coral",
        dict(LENET, steps=100, coral_schedule="constant"),
        mutation=negate_weight("coral_weight"),
    ),
    Case("classification", "adda", ADDA, mutation=negate_encoder_loss),
    ADDA_CORAL_CASE,
    ADABN_CASE,
    Case("classification", "dann", DANN, mutation=negate_weight("domain_weight")),
    Case(
        "classification", "cdan", dict(DANN, discriminator_width=128), mutation=negate_weight("domain_weight")
    ),
    Case(
        "classification",
        "mcc",
        {"steps": 80, "batch_size": 8, "lr": 3e-3, "temperature": 5},
        mutation=negate_weight("confusion_weight"),
    ),
    Case(
        "classification",
        "shot",
        {"steps": 80, "batch_size": 16, "lr": 2e-3, "refresh_interval": 10, "pseudo_label_weight": 0.1},
        mutation=negate_function("trainables.methods.shot.information_loss"),
    ),
    Case(
        "classification",
        "self-training",
        {"steps": 80, "lr": 2e-3, "augmentation": 1.0, "confidence": 0.7, "balance": 1},
        shift=generate_background_shift,
        mutation=negate_weight("target_weight"),
    ),
    Case(
        "regression",
        "coral",
        {"steps": 80, "lr": 3e-3, "coral_weight": 300},
        mutation=negate_weight("coral_weight"),
    ),
    Case("regression", "adda", ADDA, mutation=negate_encoder_loss),
    replace(ADABN_CASE, task_type="regression"),
    Case(
        "regression",
        "dann",
        dict(DANN, steps=160, batch_size=16, domain_weight=2),
        mutation=negate_weight("domain_weight"),
        seed_count=3,  # Adversarial training fails to converge for about one seed in six.
    ),
    Case(
        "regression",
        "self-training",
        {"steps": 200, "batch_size": 16, "lr": 5e-3, "augmentation": 2.0, "teacher_rate": 0.2},
        shift=generate_background_shift,
        mutation=negate_weight("target_weight"),
    ),
    Case(
        "steering", "translation", TRANSLATION, shift=generate_inversion_shift, mutation=negate_generator_loss
    ),
    Case(
        "steering",
        "cyclic-gan",
        dict(GAN, steps=30, lr=2e-3, regressor_lr=2e-3),
        shift=generate_inversion_shift,
        mutation=negate_translated_loss,
        parent_settings={"translation": TRANSLATION},
    ),
]

_trainers = {}


def train_case(case, mutation=None, seed=0):
    """Return the finished trainer of `case`. It is cached, because cases share their parents."""
    key = case.task_type, case.name, case.shift, str(case.settings), str(case.parent_settings), mutation, seed
    if key not in _trainers:
        path = METHODS[case.task_type][case.name]
        parents = {
            name: train_case(case.get_parent(name), seed=seed).get_state()
            for name in load_method_class(path).starts_from
        }
        trainer = Trainer(path, case.settings, case.pair.task, seed, parents)
        with pytest.MonkeyPatch.context() as monkeypatch:
            if mutation:
                mutation(trainer, monkeypatch)
            _trainers[key] = train_without_evaluation(trainer)
    return _trainers[key]


def compute_relative_error(pair, outputs, labels):
    """Compute the error rate or the MSE, divided by the constant baseline's."""
    outputs, labels = outputs.numpy(), np.asarray(labels)
    if pair.task.classes:
        return np.mean(outputs.argmax(axis=1) != labels) / np.mean(pair.constant_prediction != labels)
    return np.mean((outputs - labels) ** 2) / np.mean((pair.constant_prediction - labels) ** 2)


def compute_source_error(case, mutation=None):
    trainer = train_case(case, mutation)
    outputs = trainer.data.source_validate.map(trainer.method.predict_source)
    return compute_relative_error(case.pair, outputs, trainer.data.labels_validate.numpy())


def compute_target_error(case, mutation=None, seed=0):
    trainer = train_case(case, mutation, seed)
    method, split = trainer.method, trainer.data.target_test
    if method.predicts:
        outputs = split.map(method.predict)
    else:
        source_model = train_case(case.get_parent("source-only"), seed=seed).method
        outputs = split.map(
            lambda frames: source_model.predict_source(method.gan.translate(frames, "source"))
        )
    return compute_relative_error(case.pair, outputs, case.pair.image_index["values"][: len(split)])


def test_every_method_has_a_case():
    tested_paths = {METHODS[case.task_type][case.name] for case in BASELINE_CASES + ADAPTATION_CASES}
    assert tested_paths == {METHODS[task_type][name] for task_type, name in UNSUPERVISED_PIXEL_METHODS}


@pytest.mark.parametrize("case", BASELINE_CASES, ids=str)
def test_source_only_beats_constant_baseline_unless_loss_is_maximized(case):
    assert compute_source_error(case) < 0.1
    assert not compute_source_error(case, maximize_loss) < MAX_ERROR_RATIO


@pytest.mark.parametrize("case", ADAPTATION_CASES, ids=str)
def test_method_beats_source_only_unless_loss_is_negated(case):
    seeds = range(case.seed_count)
    baseline_errors = [compute_target_error(case.get_parent("source-only"), seed=seed) for seed in seeds]
    max_error = MAX_ERROR_RATIO * min(np.median(baseline_errors), 1)

    def is_median_below_limit(mutation):
        """Train seeds until a majority is on one side of the limit. A NaN error is not below it."""
        outcomes = []
        for seed in seeds:
            outcomes.append(bool(compute_target_error(case, mutation, seed) < max_error))
            if outcomes.count(outcomes[-1]) > case.seed_count / 2:
                break
        return outcomes[-1]

    assert is_median_below_limit(mutation=None)
    assert not is_median_below_limit(case.mutation)


def test_anchor_keeps_adda_coral_near_its_parent_unless_negated():
    def compute_drift(anchor_weight, mutation=None):
        case = replace(ADDA_CORAL_CASE, settings=dict(ADDA, steps=30, anchor_weight=anchor_weight))
        parent, child = train_case(case.get_parent("coral")), train_case(case, mutation)
        split = child.data.target_test
        return coral_loss(split.map(parent.method.predict), split.map(child.method.predict))

    max_drift = MAX_ERROR_RATIO * compute_drift(0)
    assert compute_drift(1) < max_drift
    assert not compute_drift(1, negate_weight("anchor_weight")) < max_drift
