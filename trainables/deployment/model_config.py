"""The files that define an exported model, `model.json` and `weights.safetensors`, and their checksums."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import BaseModel, Field, ValidationError, field_validator
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.loader import format_validation_error
from trainables.deployment import migrations
from trainables.task import Task
from trainables.training.checkpoint import ModelSpec

CONFIG_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"

# Checked before any network is built, so that a corrupt value cannot exhaust memory.
MAX_SIDE_LENGTH = 1024
MAX_GRID_SIZE = 8
MAX_FEATURE_COUNT = 1 << 17

Weights = dict[str, Tensor]


class ModelConfig(BaseModel):
    """The content of `model.json`, apart from its checksums."""

    format: int = Field(migrations.CURRENT_FORMAT, ge=1)
    task: Task
    """The class names and the preprocessing."""
    spec: ModelSpec
    temperature: float = Field(1.0, gt=0, allow_inf_nan=False)
    """The divisor of the logits. It is 1 if no target labels were available to fit it."""
    code_digests: dict[str, str] = {}
    """The digest of each of the user's modules that trained the model."""
    origin: dict[str, Any]
    """The task, method, job keys and test metrics. It is informational, and does not affect inference."""

    @field_validator("task")
    @classmethod
    def _check_task(cls, task: Task) -> Task:
        # The limits below and `trust.check_trusted` cover only the first input.
        if len(task.inputs) != 1:
            raise ValueError(f"inputs must have one entry, not {len(task.inputs)}")
        channels, *side_lengths = task.shape
        if channels not in (1, 3) or not all(1 <= length <= MAX_SIDE_LENGTH for length in side_lengths):
            raise ValueError(
                f"shape needs 1 or 3 channels and sides of 1 to {MAX_SIDE_LENGTH}, not {tuple(task.shape)}"
            )
        if bool(task.classes) != (task.kind == "classification"):
            raise ValueError(f"kind {task.kind} contradicts {len(task.classes)} classes")
        if len(set(task.classes)) < len(task.classes):
            raise ValueError("classes has a duplicate name")
        if task.pixel_range and not task.pixel_range.black < task.pixel_range.white:
            raise ValueError(f"pixel_range must be increasing, not {task.pixel_range}")
        if task.backbone and task.backbone.grid_size > MAX_GRID_SIZE:
            raise ValueError(f"backbone.grid_size exceeds {MAX_GRID_SIZE}")
        if task.backbone and task.backbone.feature_count > MAX_FEATURE_COUNT:
            raise ValueError(f"backbone has more than {MAX_FEATURE_COUNT} features")
        return task


def serialize_model(config: ModelConfig, weights: Weights) -> dict[str, bytes]:
    """Return the content of `model.json` and `weights.safetensors`, by file name."""
    # Cloned, since safetensors refuses tensors that share memory.
    content = safetensors.torch.save({name: tensor.clone().contiguous() for name, tensor in weights.items()})
    fields = json.loads(config.model_dump_json())
    fields["weights_sha256"] = hashlib.sha256(content).hexdigest()
    fields["config_sha256"] = _compute_config_digest(fields)
    return {WEIGHTS_FILE: content, CONFIG_FILE: json.dumps(fields, indent=2, ensure_ascii=False).encode()}


def read_model_files(directory: Path) -> tuple[ModelConfig, Weights]:
    """Read and verify the model in `directory`. No module that it names is imported.

    Raises:
        BadInput: A file is missing, invalid, of a later format, or does not match its checksum.
    """
    if not (directory / CONFIG_FILE).is_file():
        raise BadInput(
            f"{directory} is not an exported model: it has no {CONFIG_FILE}; `sweep export RUN` creates one"
        )
    config, fields = _read_config(directory / CONFIG_FILE)
    return config, _read_weights(directory / WEIGHTS_FILE, fields)


def _read_config(path: Path) -> tuple[ModelConfig, dict[str, Any]]:
    """Return the validated model config, and its JSON fields including the checksums."""
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is corrupt: it is not valid JSON ({error})") from error
    fields = migrations.migrate_config(fields, path)
    try:
        config = ModelConfig.model_validate_json(json.dumps(fields))
    except ValidationError as error:
        raise BadInput(f"{path} is corrupt: {format_validation_error(error)}") from error
    if migrations.has_config_checksum(fields) and fields.get("config_sha256") != _compute_config_digest(
        fields
    ):
        raise BadInput(
            f"{path} is corrupt or edited: it does not match config_sha256; copy or export it again"
        )
    return config, fields


def _read_weights(path: Path, config_fields: dict[str, Any]) -> Weights:
    if not path.is_file():
        raise BadInput(f"{path} is missing")
    expected_digests = migrations.read_weights_checksums(config_fields, path)
    if expected_digests is not None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest not in expected_digests:
            raise BadInput(f"{path} is corrupt: it does not match its checksum; copy or export it again")
    try:
        return migrations.migrate_ood_detector(safetensors.torch.load_file(path))
    except safetensors.SafetensorError as error:
        raise BadInput(f"{path} is corrupt: {error}") from error


def _compute_config_digest(fields: dict[str, Any]) -> str:
    """Hash what determines the outputs. Class names and a custom method's settings may be edited."""
    task = {name: value for name, value in fields["task"].items() if name != "classes"}
    spec = None if fields.get("code_digests") else fields["spec"]
    covered = [task, spec, fields.get("temperature"), fields.get("weights_sha256")]
    # Integers become floats, since JSON formatters rewrite 1.0 as 1.
    normalized = json.loads(json.dumps(covered), parse_int=float)
    return hashlib.sha256(json.dumps(normalized, sort_keys=True).encode()).hexdigest()
