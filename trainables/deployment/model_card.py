"""An exported model's README and licence file, for readers who have neither the run nor this package."""

from collections.abc import Sequence
from typing import NamedTuple

from search_spaces.markdown import escape_markdown
from search_spaces.redaction import Redactor
from trainables.datasets.backbones.description import describe_backbone
from trainables.datasets.backbones.licenses import BUNDLED_TEXTS, get_timm_license
from trainables.deployment import onnx_export
from trainables.deployment.ensemble import ENSEMBLE_PATH
from trainables.deployment.model_config import CONFIG_FILE, ModelConfig
from trainables.deployment.trust import BUILT_IN_METHODS, find_untrusted_names
from trainables.networks.backbone import is_custom_backbone
from trainables.registry import SOURCE_ONLY_METHODS
from trainables.task import Backbone, Task
from trainables.task_types import TASK_TYPES

README_FILE = "README.md"
LICENSE_FILE = "BACKBONE-LICENSE.txt"


class TrainingSummary(NamedTuple):
    """The facts about a run that its model card states."""

    model_name: str
    """The method, with its seed or the size of its ensemble."""
    source_name: str
    source_image_count: int
    target_name: str
    target_image_count: int
    sweep_version: str
    budget: str
    findings: Sequence[str]
    """Sentences on the model's evaluation."""


class BackboneLicense(NamedTuple):
    """The licence of a backbone's pretrained weights."""

    statement: str
    text: str = ""
    """The licence in full, or "" if it is not available."""


def find_license(backbone: Backbone | None) -> BackboneLicense | None:
    """Return what is known of the licence of `backbone`'s pretrained weights, or None if it has none."""
    if not backbone or not backbone.pretrained:
        return None
    provenance = backbone.provenance
    if is_custom_backbone(backbone.name):
        return BackboneLicense("The backbone is a custom class, and no licence is recorded for it.")
    if provenance and provenance.is_local_file:
        return BackboneLicense(
            "The backbone's weights came from a local file, whose licence is not recorded."
        )

    identifier = provenance.license if provenance else get_timm_license(backbone.name)
    text = provenance.license_text if provenance else ""
    if identifier in BUNDLED_TEXTS:
        text = BUNDLED_TEXTS[identifier].read_text()
    if identifier:
        statement = f"The published weights of {backbone.name} have the licence {identifier}."
    else:
        statement = f"No licence is declared for the published weights of {backbone.name}."
    if text:
        statement += f" The licence's text is in {LICENSE_FILE}."
    elif provenance and provenance.repository:
        statement += f" See the repository {provenance.repository} on the Hugging Face Hub for the terms."
    return BackboneLicense(statement, text)


def render_model_card(config: ModelConfig, summary: TrainingSummary, *, has_onnx: bool) -> str:
    """Return the README as Markdown, without credentials or absolute paths.

    Args:
        config: The model's config.
        summary: How the model was trained and evaluated.
        has_onnx: Whether the model's directory has an ONNX file, for which the card then gives a program.
    """
    redactor = Redactor()

    def format_text(text: str) -> str:
        return escape_markdown(redactor.redact(text))

    task = config.task
    overview = [
        _describe_outputs(task),
        _describe_training_data(config, summary),
        f"The method is {summary.model_name}, trained by sweep {summary.sweep_version} at the budget "
        f"{summary.budget}.",
    ]
    if task.backbone:
        overview.append(f"Its backbone is {describe_backbone(task)}.")
    if task.classes:
        overview.append(_describe_calibration(config.temperature))

    paragraphs = [f"# A model for {format_text(summary.target_name)}", format_text(" ".join(overview))]
    if summary.findings:
        items = [f"- {format_text(finding.replace('`', ''))}" for finding in summary.findings]
        paragraphs += ["## Evaluation", "\n".join(items)]
    if backbone_license := find_license(task.backbone):
        paragraphs += ["## Licence", format_text(backbone_license.statement)]
    paragraphs.append("## Usage")
    paragraphs += _describe_onnx_usage(task) if has_onnx else [_describe_predict_command(config)]
    return "\n\n".join(paragraphs) + "\n"


def _describe_outputs(task: Task) -> str:
    if task.classes:
        class_names = ", ".join(task.classes)
        return f"For each image it predicts one of {len(task.classes)} classes, in this order: {class_names}."
    units = getattr(TASK_TYPES[task.kind], "units", "")
    return f"For each image it predicts a number ({units})."


def _describe_training_data(config: ModelConfig, summary: TrainingSummary) -> str:
    source = f"It was trained on {summary.source_image_count:,} labelled images of {summary.source_name}"
    target = f"{summary.target_image_count:,} images of {summary.target_name}"
    method_paths = set(config.spec.import_paths) - {ENSEMBLE_PATH}
    if method_paths <= SOURCE_ONLY_METHODS:
        return f"{source}, and was not adapted to {summary.target_name}."
    if (method_paths & BUILT_IN_METHODS) - SOURCE_ONLY_METHODS:
        return f"{source}, and was adapted with {target}."
    # Whether a custom method used the target is unknown.
    return f"{source}, and its method had access to {target}."


def _describe_calibration(temperature: float) -> str:
    if temperature == 1:
        return "No temperature was fitted to target labels, so its probabilities may overstate its accuracy."
    return f"Its probabilities are calibrated on labels of the target, by a temperature of {temperature:.3g}."


def _describe_predict_command(config: ModelConfig) -> str:
    if find_untrusted_names(config.spec, config.task):
        return f"`sweep predict DIRECTORY IMAGES --trust-code` runs it, with the modules in {CONFIG_FILE}."
    return "`sweep predict DIRECTORY IMAGES` runs it."


def _describe_onnx_usage(task: Task) -> list[str]:
    requirements = " ".join(onnx_export.list_requirements(task))
    output = "the class and its probability" if task.classes else "the prediction"
    return [
        onnx_export.describe_preprocessing(task),
        f"This program needs `pip install {requirements}`. Run it in this directory with image paths as its "
        f"arguments, and it prints {output} for each.",
        f"```python\n{onnx_export.render_example_program(task)}\n```",
    ]
