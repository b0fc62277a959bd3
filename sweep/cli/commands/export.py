"""`sweep export`: write one of a run's models as a self-contained directory."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from analysis.evaluation.loader import TaskEvaluator
from analysis.model_selection.calibration import estimate_temperature
from analysis.model_selection.ensemble import EnsembleModel
from analysis.model_selection.loader import (
    SearchObjective,
    load_assessment,
    load_ensemble,
    load_recommendation,
)
from analysis.model_selection.recommendation import Recommendation
from analysis.report.model_description import describe_model
from analysis.run_store.filesystem import FileStore
from analysis.run_store.output_directory import OutputDirectory
from analysis.run_store.run_directory import BACKBONE_DIRECTORY, RunDirectory
from search_spaces.errors import BadInput, UnknownNameError
from sweep.cli.arguments import check_output_directory, select_best_job, select_task
from sweep.cli.checkpoints import read_checkpoint
from sweep.cli.user_code import allow_user_imports
from trainables.datasets import cache
from trainables.datasets.backbones.loading import compute_weights_digest
from trainables.deployment.ensemble import merge_checkpoints
from trainables.deployment.exported_model import InferencePipeline, assemble_model
from trainables.deployment.model_card import (
    LICENSE_FILE,
    README_FILE,
    TrainingSummary,
    find_license,
    render_model_card,
)
from trainables.deployment.model_config import (
    CONFIG_FILE,
    WEIGHTS_FILE,
    ModelConfig,
    Weights,
    serialize_model,
)
from trainables.deployment.onnx_export import ONNX_DATA_FILE, ONNX_FILE, convert_to_onnx
from trainables.deployment.ood_detection import OodDetector
from trainables.deployment.redaction import redact_settings
from trainables.deployment.trust import check_trusted
from trainables.task import FEATURES, PIXELS, Backbone, Task

logger = logging.getLogger(__name__)

MODEL_FILES = (CONFIG_FILE, WEIGHTS_FILE, ONNX_FILE, ONNX_DATA_FILE, README_FILE, LICENSE_FILE)


class _Selection(NamedTuple):
    """The jobs to export: an ensemble's members, or a single seed."""

    name: str
    methods: Sequence[str]
    keys: list[str]
    get_metric_value: Callable[[str], float]
    origin: dict[str, Any]


def export_model(
    location: str,
    output_directory: Path,
    *,
    task_name: str | None = None,
    method: str | None = None,
    with_onnx: bool = True,
    trust_code: bool = False,
) -> None:
    """Export a model of the run at `location`.

    Args:
        location: The run's directory or URI.
        output_directory: A directory that is new, empty, or holds an earlier export.
        task_name: Required if the run has several tasks.
        method: Export this method's best seed instead of the recommended model.
        with_onnx: Also write the ONNX file.
        trust_code: Import a method or backbone outside this package, which its ONNX conversion needs.

    Raises:
        BadInput: The run has no such model or has a corrupt file, or `output_directory` holds other files.
    """
    run = RunDirectory.open(location)
    evaluator = select_task(run, task_name)
    recommendation = load_recommendation(evaluator)
    selection = _select_model(evaluator, recommendation, method)
    check_output_directory(output_directory, MODEL_FILES)
    outputs = OutputDirectory(FileStore(output_directory))
    outputs.check_writable(*MODEL_FILES)

    # Calibration, out-of-distribution detection and the assessment all need the stored probabilities.
    ensemble, findings = None, []
    if run.manifest.has_probabilities:
        ensemble = load_ensemble(evaluator, selection.methods, selection.keys)
        findings = describe_model(load_assessment(evaluator, recommendation, ensemble))
    config, weights = _assemble_selection(evaluator, selection, ensemble, recommendation.rule_name)

    files: dict[str, bytes | str] = {**serialize_model(_redact_config(config), weights)}
    if with_onnx:
        files |= _try_onnx_conversion(config, weights, trust_code)
    backbone_license = find_license(config.task.backbone)
    if backbone_license and backbone_license.text:
        files[LICENSE_FILE] = backbone_license.text
    summary = _summarize_training(evaluator, selection.name, findings)
    files[README_FILE] = render_model_card(config, summary, has_onnx=ONNX_FILE in files)
    outputs.write(files)
    for stale_name in set(MODEL_FILES) - files.keys():
        outputs.remove(stale_name)

    if backbone_license:
        logger.info(backbone_license.statement)
    test_metrics = "".join(f", test {metric} {value:.4g}" for metric, value in config.origin["test"].items())
    logger.info(
        f"Exported {selection.name} (the best by {recommendation.rule_name}{test_metrics}) to "
        f"{output_directory}. {output_directory / README_FILE} says how to run it."
    )


def _select_model(evaluator: TaskEvaluator, recommendation: Recommendation, method: str | None) -> _Selection:
    """Select the ensemble or the best seed that `method` names or, if it is None, the recommended model."""
    name = method or recommendation.model_name
    if not name:
        raise BadInput(
            f"nothing is recommended for {evaluator.task}: {recommendation.failure_reason}. "
            "--method exports a model anyway"
        )
    for ensemble in recommendation.ensembles:
        if ensemble.name == name:
            return _Selection(
                name=f"{name} of {len(ensemble.keys)} models",
                methods=ensemble.methods,
                keys=ensemble.keys,
                get_metric_value=ensemble.get_metric_value,
                origin={"method": name, "keys": ensemble.keys},
            )
    predictor_names = [method_name for method_name, info in evaluator.info.methods.items() if info.predicts]
    if name not in predictor_names:
        raise UnknownNameError("method", name, predictor_names)
    job = select_best_job(SearchObjective(evaluator, evaluator.info.recommend_by), name)
    return _Selection(
        name=f"{name}, seed {job.seed}",
        methods=[name],
        keys=[job.key],
        get_metric_value=partial(evaluator.get_metric_value, job.key),
        origin={"method": name, "seed": job.seed, "key": job.key},
    )


def _assemble_selection(
    evaluator: TaskEvaluator, selection: _Selection, ensemble: EnsembleModel | None, rule_name: str
) -> tuple[ModelConfig, Weights]:
    states = [read_checkpoint(evaluator.run, key) for key in selection.keys]
    input_names = list(dict.fromkeys(name for state in states for name in state["task"]["inputs"]))
    if len(input_names) > 1:
        raise BadInput(
            f"{selection.name} reads several inputs ({', '.join(input_names)}), and an exported model "
            "holds only one encoder; use --method to export a method that reads one input"
        )
    task = Task(**states[0]["task"])
    code_digests: dict[str, str] = {}
    for method in selection.methods:
        code_digests |= evaluator.info.methods[method].code_digests
    test_metrics = {
        metric: selection.get_metric_value(metric) for metric in evaluator.task_type.target_metrics
    }
    finite_metrics = {metric: value for metric, value in test_metrics.items() if math.isfinite(value)}
    return assemble_model(
        state=merge_checkpoints(states) if len(states) > 1 else states[0],
        frozen_backbone=_read_backbone(evaluator.run, task.backbone)
        if task.backbone and task.frozen
        else None,
        ood_detector=_fit_ood_detector(evaluator, ensemble, task) if ensemble else None,
        code_digests=code_digests,
        temperature=estimate_temperature(ensemble, evaluator.sample_index)
        if ensemble and task.classes
        else 1.0,
        origin={"task": evaluator.task, **selection.origin, "test": finite_metrics, "selected_by": rule_name},
    )


def _fit_ood_detector(evaluator: TaskEvaluator, ensemble: EnsembleModel, task: Task) -> OodDetector | None:
    """Return None unless the model computes the same kind of embedding as the run's sample index holds."""
    sample_index = evaluator.sample_index
    index_uses_features = any(info.uses_features for info in evaluator.info.methods.values())
    reads_default_input = task.inputs.keys() <= {PIXELS, FEATURES}
    if not sample_index or not reads_default_input or task.frozen != index_uses_features:
        return None
    return OodDetector.fit(sample_index.arrays, ensemble.target_outputs[sample_index.indices], task.frozen)


def _read_backbone(run: RunDirectory, backbone: Backbone) -> bytes:
    """Return a frozen backbone's weights from the run or, if they are corrupt there, from the cache."""
    name = f"{BACKBONE_DIRECTORY}/{backbone.weights_filename}"
    content = run.store.read(name, bytes) if run.store.exists(name) else b""
    if compute_weights_digest(content) == backbone.weights_digest:
        return content
    # The digest comes from a checkpoint, and must not be a path that leaves the cache directory.
    cached_content = (
        cache.read_weights(backbone.weights_filename) if backbone.weights_digest.isalnum() else None
    )
    if not cached_content:
        raise BadInput(
            f"{run.store.format_path(name)} is corrupt or missing; repeat the run's command to restore it"
        )
    return cached_content


def _redact_config(config: ModelConfig) -> ModelConfig:
    spec, redacted_names = redact_settings(config.spec)
    if redacted_names:
        logger.warning(
            f"{CONFIG_FILE} omits the credentials and absolute paths in {', '.join(redacted_names)}. "
            "If the method's constructor needs them, fill them in there."
        )
    return config.model_copy(update={"spec": spec})


def _try_onnx_conversion(config: ModelConfig, weights: Weights, trust_code: bool) -> dict[str, bytes]:
    """Return the ONNX files, or warn if there are none: a custom method may be untrusted or untraceable."""
    try:
        if not trust_code:
            check_trusted(config.spec, config.task, "the run")
        with allow_user_imports(trust_code):
            return convert_to_onnx(InferencePipeline(config, weights))
    except Exception as error:
        logger.debug("The ONNX conversion failed.", exc_info=error)
        # The exporter wraps the original exception in one with a generic message.
        cause = error if isinstance(error, BadInput) else error.__cause__ or error
        first_line = str(cause).strip().partition("\n")[0]
        logger.warning(f"There is no {ONNX_FILE}: {first_line or type(cause).__name__}")
        return {}


def _summarize_training(evaluator: TaskEvaluator, model_name: str, findings: list[str]) -> TrainingSummary:
    info, manifest = evaluator.info, evaluator.run.manifest
    return TrainingSummary(
        model_name=model_name,
        source_name=info.source,
        source_image_count=info.sizes["source_train"],
        target_name=info.target,
        target_image_count=info.sizes.get("target_whole", info.sizes["target_train"]),
        sweep_version=manifest.versions["sweep"],
        budget=manifest.budget,
        findings=findings,
    )
