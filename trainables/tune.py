"""A named Ray Tune Trainable for each built-in method. `sweep run` trains these, and so can a Tuner of your own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import ray
import torch
from ray import tune

from trainables.datasets import cache
from trainables.execution.actor import configure_actor, get_assigned_device
from trainables.execution.messages import CorruptCheckpointError, WorkerError
from trainables.execution.process import free_memory
from trainables.registry import METHODS
from trainables.task import Task
from trainables.training import checkpoint
from trainables.training.trainer import Trainer

REJECTED_SCORE = -1e9
"""The `score` of a diverged or collapsed model. It is finite, because ASHA never prunes a NaN."""


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """What `sweep run` passes as `config["job"]`, to get predictions back and to skip what nothing reads.

    Attributes:
        method: The import path of the method.
        settings: Its settings. They are nested, so that their names cannot collide with the config's keys.
        predict_all_splits: Whether the last evaluation also predicts on the target's training split.
        brief_evaluations: Whether the evaluations before the last skip the costly validators.
        report_images: Whether the outputs may include example frames.
    """

    method: str
    settings: dict[str, Any]
    predict_all_splits: bool
    brief_evaluations: bool
    report_images: bool


class MethodTrainable(tune.Trainable):
    """Trains one method. Each `step()` trains up to the next evaluation.

    For a method of your own, subclass this and set `method`. The config has these keys:

    - `task`: the result of `prepare(source, target, settings).task`.
    - `seed`: the random seed; 0 by default.
    - `parents`: for each method that this one starts from, the directory of its last checkpoint.
    - any of the method's settings.

    Each result has the label-free metrics, the mean losses under `loss`, `step`, `diverged`, and `score`: the
    metric that the method's search maximizes.
    """

    method: ClassVar[str]
    """The import path of a `trainables.method.Method`."""

    def setup(self, config: dict[str, Any]) -> None:
        configure_actor()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        vars(self).pop("trainer", None)
        free_memory()
        return True

    @cached_property
    def trainer(self) -> Trainer:
        """It is built on first use, so that a new actor and a reused one take the same path."""
        config = dict(self.config)
        task, seed = config.pop("task"), config.pop("seed", 0)
        parents = {name: _read_checkpoint(directory) for name, directory in config.pop("parents", {}).items()}
        options = config.get("job")
        if not isinstance(options, JobOptions):
            return Trainer(self.method, config, task, seed, parents, get_assigned_device())
        if config["file_server"]:
            task = _fetch_inputs(task, config["file_server"])
        return Trainer(options.method, options.settings, task, seed, parents, config["device"])

    def step(self) -> dict[str, Any]:
        options = self.config.get("job")
        with _flush_denormals():
            if isinstance(options, JobOptions):
                return self._step_job(options)
            losses, evaluation = self.trainer.train_and_evaluate()
        is_rejected = evaluation.diverged or evaluation.collapsed
        return evaluation.metrics | {
            "loss": losses,
            "step": self.trainer.step,
            "score": REJECTED_SCORE if is_rejected else evaluation.metrics[self.trainer.method.score],
            "diverged": evaluation.diverged,
            "done": evaluation.diverged or self.trainer.is_finished,
        }

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        checkpoint.write(
            str(Path(checkpoint_dir, checkpoint.STATE_FILE).absolute()), self.trainer.get_state()
        )

    def load_checkpoint(self, checkpoint_dir: Any) -> None:
        with _flush_denormals():  # This may construct the method.
            self.trainer.load_state(_read_checkpoint(checkpoint_dir))

    def _step_job(self, options: JobOptions) -> dict[str, Any]:
        losses, evaluation = self.trainer.train_and_evaluate(
            options.predict_all_splits, options.brief_evaluations
        )
        if not options.report_images:
            evaluation.outputs.pop("frames", None)
        return evaluation.metrics | {
            "evaluation-seconds": evaluation.seconds,
            "loss": losses,
            "step": self.trainer.step,
            "outputs": evaluation.outputs,
            "diverged": evaluation.diverged,
            "collapsed": evaluation.collapsed,
            "done": self.trainer.is_finished,
        }


def find_trainable(method: str) -> type[MethodTrainable]:
    """Return the named Trainable of the method with this import path, or `MethodTrainable` for a custom one."""
    named = (subclass for subclass in MethodTrainable.__subclasses__() if subclass.__module__ == __name__)
    return next((subclass for subclass in named if subclass.method == method), MethodTrainable)


@contextmanager
def _flush_denormals() -> Iterator[None]:
    """Adam's moments decay into denormal numbers, on which a CPU is many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _read_checkpoint(directory: str) -> checkpoint.State:
    location = directory if "://" in str(directory) else Path(directory).absolute()
    try:
        return checkpoint.read(f"{location}/{checkpoint.STATE_FILE}")
    except checkpoint.UnreadableCheckpointError as error:
        raise CorruptCheckpointError(directory) from error


def _fetch_inputs(task: Task, file_server: str) -> Task:
    """Copy the task's files into this node's cache, and return a task that reads them there."""

    def fetch_chunks(name: str) -> Iterator[bytes]:
        references: Any = ray.get(ray.get_actor(file_server).list_chunks.remote(name))
        return map(ray.get, references)

    try:
        cache.fetch_files(task.required_files, fetch_chunks)
    except (OSError, ray.exceptions.RayError) as error:
        raise WorkerError(f"cannot fetch the task's files: {error}") from error
    return task.model_copy(update={"directory": cache.get_cache_directory()})


class SourceOnlyTrainable(MethodTrainable):
    """The baseline, trained on the source alone."""

    method = METHODS["classification"]["source-only"]


class CoralTrainable(MethodTrainable):
    """Deep CORAL."""

    method = METHODS["classification"]["coral"]


class AddaTrainable(MethodTrainable):
    """ADDA."""

    method = METHODS["classification"]["adda"]


class AddaCoralTrainable(MethodTrainable):
    """ADDA with Deep CORAL."""

    method = METHODS["classification"]["adda-coral"]


class AdaBnTrainable(MethodTrainable):
    """Adaptive batch normalization."""

    method = METHODS["classification"]["adabn"]


class DannTrainable(MethodTrainable):
    """DANN."""

    method = METHODS["classification"]["dann"]


class CdanTrainable(MethodTrainable):
    """CDAN."""

    method = METHODS["classification"]["cdan"]


class MccTrainable(MethodTrainable):
    """Minimum class confusion."""

    method = METHODS["classification"]["mcc"]


class ShotTrainable(MethodTrainable):
    """SHOT."""

    method = METHODS["classification"]["shot"]


class SelfTrainingTrainable(MethodTrainable):
    """Self-training for classification."""

    method = METHODS["classification"]["self-training"]


class LabelledSelfTrainingTrainable(MethodTrainable):
    """Self-training for classification, with target labels."""

    method = METHODS["classification"]["labelled-self-training"]


class LinearProbeTrainable(MethodTrainable):
    """Logistic regression on frozen features."""

    method = METHODS["classification"]["linear-probe"]


class LabelShiftTrainable(MethodTrainable):
    """A linear probe with label-shift correction."""

    method = METHODS["classification"]["label-shift"]


class AlignedProbeTrainable(MethodTrainable):
    """A probe on aligned frozen features."""

    method = METHODS["classification"]["aligned-probe"]


class GraphTrainable(MethodTrainable):
    """Label propagation on frozen features."""

    method = METHODS["classification"]["graph"]


class AlignedGraphTrainable(MethodTrainable):
    """Label propagation on aligned frozen features."""

    method = METHODS["classification"]["aligned-graph"]


class AnchoredMixtureTrainable(MethodTrainable):
    """A mixture model on frozen features."""

    method = METHODS["classification"]["anchored-mixture"]


class LabelledProbeTrainable(MethodTrainable):
    """A probe that also learns from target labels."""

    method = METHODS["classification"]["labelled-probe"]


class FineTuningTrainable(MethodTrainable):
    """Fine-tuning of the whole backbone."""

    method = METHODS["classification"]["fine-tuning"]


class FeatureCoralTrainable(MethodTrainable):
    """Deep CORAL for regression."""

    method = METHODS["regression"]["coral"]


class MeanTeacherTrainable(MethodTrainable):
    """Self-training for regression."""

    method = METHODS["regression"]["self-training"]


class LabelledMeanTeacherTrainable(MethodTrainable):
    """Self-training for regression, with target labels."""

    method = METHODS["regression"]["labelled-self-training"]


class RidgeProbeTrainable(MethodTrainable):
    """Ridge regression on frozen features."""

    method = METHODS["regression"]["linear-probe"]


class RegressorTrainable(MethodTrainable):
    """Phase 1 of the cyclic GAN: the steering regressor."""

    method = METHODS["steering"]["source-only"]


class TranslationTrainable(MethodTrainable):
    """Phase 2 of the cyclic GAN: image translation."""

    method = METHODS["steering"]["translation"]


class CyclicGanTrainable(MethodTrainable):
    """Phase 3 of the cyclic GAN: joint training."""

    method = METHODS["steering"]["cyclic-gan"]


class FollowMotionTrainable(MethodTrainable):
    """Steering supervised by the video's optical flow."""

    method = METHODS["steering"]["follow-motion"]


class LabelledFollowMotionTrainable(MethodTrainable):
    """Steering supervised by optical flow and target labels."""

    method = METHODS["steering"]["labelled-follow-motion"]
