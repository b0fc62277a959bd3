"""Prepares one task: splits and decodes its images, applies its labels, and describes it for the manifest."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.evaluation.labels import TrainingLabels
from analysis.evaluation.predictions import TARGET_LABELS
from analysis.run_store.arrays import Arrays
from analysis.run_store.job_records import compute_digest
from analysis.run_store.manifest import HypothesisInfo, MethodInfo, TaskInfo
from search_spaces.errors import BadInput
from search_spaces.task_types import CONSENSUS, TASK_TYPE_SPECS
from sweep.config.custom_scores import CustomScore
from sweep.config.exclusions import exclude_inapplicable
from sweep.config.hypotheses import select_methods
from sweep.config.methods import (
    build_method_info,
    collect_worker_code,
    select_semi_supervised_method,
    select_worker_task,
)
from sweep.config.study import LoadedStudy
from sweep.config.tasks import TaskConfig
from sweep.labels.history import TaskHistory
from sweep.labels.matching import match_table
from trainables.datasets.backbones.description import (
    describe_backbone,
    describe_extra_inputs,
    describe_preprocessing,
)
from trainables.datasets.loading import make_spec_absolute
from trainables.datasets.preparation import DomainPair, prepare
from trainables.datasets.target_images import attach_labelled_target
from trainables.registry import get_score_names
from trainables.task import Task
from trainables.task_types import TASK_TYPES
from trainables.user_code import CodeClosure


@dataclass(frozen=True)
class PreparedTask:
    """A task whose images are in the cache, with everything that its jobs need."""

    info: TaskInfo
    """Its entry in the manifest."""
    hypotheses: list[HypothesisInfo]
    exclusions: dict[str, str]
    """The reason for each requested method or arm that is not applicable."""
    worker_tasks: dict[str, Task]
    """By method, the task that its jobs receive."""
    worker_code: dict[str, CodeClosure]
    """By method, the modules that its workers import."""
    custom_scores: list[CustomScore]
    config: TaskConfig
    pair: DomainPair
    history: TaskHistory

    def get_worker_task(self, method: str) -> Task:
        """Return the task that the jobs of `method` receive."""
        return self.worker_tasks[method]

    def compute_custom_scores(self, outputs: Arrays) -> dict[str, float]:
        """Return each custom score of one evaluation's `outputs`, with NaN for an undefined one.

        The result is empty if `outputs` lacks the source's validation split, as a brief evaluation does.
        """
        if "source_validate" not in outputs:
            return {}
        values = {score.name: score.compute(outputs, self.pair) for score in self.custom_scores}
        return {name: math.nan if value is None else value for name, value in values.items()}


def prepare_task(
    study: LoadedStudy, config: TaskConfig, hypotheses: list[HypothesisInfo], history: TaskHistory
) -> PreparedTask:
    """Prepare one task. It writes only to the cache; new label entries stay pending in `history`.

    Args:
        study: The study and the run options.
        config: The task's configuration.
        hypotheses: The task's hypotheses, from `resolve_hypotheses`.
        history: What the run directory has stored about the task.

    Raises:
        BadInput: If the data, the table of `--labels`, a method or a custom score is invalid.
    """
    options = study.options
    # The table is matched before splitting, because its groups and roles constrain the splits.
    table = None
    if options.labels:
        task_type, target = TASK_TYPES[config.task_type], config.target
        table = match_table(options.labels, history.state, target, target.name, task_type, config.classes)
    split_history = history.build_split_history(table)
    pair = prepare(config.source, config.target, config.data_settings, config.test_distortions, split_history)
    history.record_changes(pair, table)

    requested_methods = select_methods(study.spec, options.only, config)
    methods, hypotheses, exclusions = exclude_inapplicable(config, pair, requested_methods, hypotheses)
    worker_tasks = {method: select_worker_task(config, method, pair) for method in methods}
    custom_scores = [score for score in study.custom_scores.values() if score.supports_task(pair)]
    info = _build_task_info(study, config, pair, worker_tasks, custom_scores, history)

    training_labels = TrainingLabels.from_state(history.state, pair.image_index, info.classes)
    pair.image_index.update(training_labels.arrays)
    indices = training_labels.indices
    if len(indices):
        values, held_out_mask = training_labels.values[indices], training_labels.held_out_mask
        full_task = attach_labelled_target(pair.full_task, indices, values, held_out_mask)
        method, labelled_task = select_semi_supervised_method(config, pair, full_task)
        worker_tasks[method] = labelled_task
        info.methods[method] = build_method_info(config, method, labelled_task, objective=None)
        info.methods[method].label_digest = compute_digest(labelled_task.arrays)

    return PreparedTask(
        info=info,
        hypotheses=hypotheses,
        exclusions=exclusions,
        worker_tasks=worker_tasks,
        worker_code={
            method: collect_worker_code(config, method, task) for method, task in worker_tasks.items()
        },
        custom_scores=custom_scores,
        config=config,
        pair=pair,
        history=history,
    )


def _build_task_info(
    study: LoadedStudy,
    config: TaskConfig,
    pair: DomainPair,
    worker_tasks: dict[str, Task],
    custom_scores: list[CustomScore],
    history: TaskHistory,
) -> TaskInfo:
    scores = [
        *get_score_names(config.task_type, pair.task.has_motion),
        *(score.name for score in custom_scores),
    ]
    select_by = _get_available_score(study.options.select_by or study.spec.select_by, scores)
    search_by = _get_available_score(study.spec.search_by, scores)
    methods: dict[str, MethodInfo] = {
        method: build_method_info(config, method, task, objective=select_by or search_by)
        for method, task in worker_tasks.items()
    }
    objectives = [method.objective for method in methods.values() if method.predicts]
    rule = select_by or _get_default_rule(config.task_type, scores)
    source, target = pair.domains["source"], pair.domains["target"]
    info = TaskInfo(
        task_type=pair.task.kind,
        source=source.name,
        source_location=config.source_location,
        target=target.name,
        target_location=make_spec_absolute(str(config.target.spec), study.options.data),
        classes=list(pair.task.classes),
        shape=pair.task.shape,
        sizes=pair.split_sizes,
        rendered=source.is_rendered or target.is_rendered,
        video=target.is_video,
        whole_target=config.data_settings.whole_target,
        notes=_build_notes(pair),
        digest=pair.task.digest,
        content_digests=pair.content_digests,
        label_store_name=history.label_store_name
        or compute_digest(config.name, pair.content_digests, "by content"),
        label_limit=pair.label_limit,
        constant_prediction=pair.constant_prediction,
        constant_metrics=pair.constant_metrics,
        validators=list(dict.fromkeys([*scores, *objectives])),
        custom_validators={score.name: score.code_digest for score in custom_scores},
        recommend_by=CONSENSUS if study.options.select_by == CONSENSUS else rule,
        methods=methods,
    )
    if select_by == TARGET_LABELS and np.isnan(pair.image_index["values"][info.validation_slice]).all():
        raise BadInput(f"--select-by {TARGET_LABELS} needs labels in the validation split of {target.name}")
    return info


def _get_available_score(name: str | None, scores: list[str]) -> str | None:
    """Return `name` if this task has that score. Otherwise it is meant for another task of the study."""
    return name if name in scores or name == TARGET_LABELS else None


def _get_default_rule(task_type: str, scores: list[str]) -> str:
    return next(
        rule for rule in TASK_TYPE_SPECS[task_type].default_rules if rule in scores or rule == CONSENSUS
    )


def _build_notes(pair: DomainPair) -> list[str]:
    """Return what every caption must state about the task, such as its backbone."""
    notes = []
    if pair.task.backbone:
        backbone_note = describe_backbone(pair.task)
        if pair.domains["source"].name.startswith("imagenet16"):
            backbone_note += ", whose pretraining has seen these classes"
        notes.append(backbone_note)
    notes += describe_extra_inputs(pair.full_task)
    notes += describe_preprocessing(pair.task)
    if pair.label_limit:
        notes.append(f"angles beyond {np.degrees(pair.label_limit):.4g}° are not scored")
    notes += pair.caveats
    notes += dict.fromkeys(domain.caveat for domain in pair.domains.values() if domain.caveat)
    return notes
