"""The format versions of exported models, and conversion from earlier formats to the current one.

This is the only module of this package that knows that earlier formats exist. Every conversion is idempotent,
and leaves a malformed value unchanged for validation to report.
"""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from search_spaces.errors import BadInput
from trainables.deployment.ensemble import ENSEMBLE_PATH
from trainables.task import FEATURES, PIXELS
from trainables.training.checkpoint import State

CURRENT_FORMAT = 3
FIRST_FORMAT_WITH_CHECKSUMS = 3

CONFIG_KEYS = {"recipe": "spec", "code": "code_digests"}
TASK_KEYS = {
    "problem": "kind",
    "label_centre": "label_center",
    "video": "is_video",
    "recolour_images": "recolor_images",
    "folder": "directory",
}
INPUT_KEYS = ("shape", "crops", "pixel_moments", "recolor_images", "distortions", "backbone")
"""The keys of a task's only input, which formats 1 and 2 store at the top level of the task."""
BACKBONE_KEYS = {
    "weights": "weights_digest",
    "code": "code_digest",
    "features": "pooled_feature_count",
    "grid": "grid_size",
    "map_features": "map_feature_count",
    "sd": "std",
}
ENSEMBLE_PATH_OF_FORMAT_2 = "trainables.ensemble:Ensemble"
OOD_DETECTOR_TENSORS = {
    "sweep-reference.centres": "sweep-ood-detector.centroids",
    "sweep-reference.usual_distances": "sweep-ood-detector.distance_bounds",
    "sweep-reference.class_means": "sweep-ood-detector.source_class_means",
    "sweep-reference.target_means": "sweep-ood-detector.target_class_means",
    "sweep-reference.domain_centres": "sweep-ood-detector.domain_centers",
    "sweep-reference.usual_likeness": "sweep-ood-detector.similarity_statistics",
}
STATE_DICT_SUFFIXES = {
    "source_centre": "source_center",
    "target_centre": "target_center",
    "guessed_shares": "pseudo_label_prior",
    "source_shares": "source_prior",
    "quality.contested": "quality.stability_sum",
    "quality.evaluations": "quality.evaluation_count",
}
"""The renamed buffers of built-in methods, which an ensemble may nest and a custom method may inherit."""


def migrate_config(fields: Any, path: Path) -> dict[str, Any]:
    """Convert the parsed JSON of the model config at `path` to the current keys. `format` keeps its value.

    Raises:
        BadInput: `format` is missing, or is later than `CURRENT_FORMAT`.
    """
    version = fields.get("format") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise BadInput(f"{path} is corrupt: it has no integer `format`")
    if version > CURRENT_FORMAT:
        raise BadInput(
            f"{path.parent} has format {version}; this version of sweep reads up to {CURRENT_FORMAT}"
        )

    fields = _rename_keys(fields, CONFIG_KEYS)
    if "task" in fields:
        fields["task"] = migrate_task(fields["task"])
    spec = fields.get("spec")
    if isinstance(spec, dict) and spec.get("method") == ENSEMBLE_PATH_OF_FORMAT_2:
        fields["spec"] = spec | {"method": ENSEMBLE_PATH}
    return fields


def migrate_task(fields: Any) -> Any:
    """Convert a serialized `Task`, from a model config or a checkpoint, to the current keys and layout."""
    if not isinstance(fields, dict) or "inputs" in fields or not isinstance(fields.get("arrays"), dict):
        return fields
    task = _rename_keys(fields, TASK_KEYS)
    task_input = {key: task.pop(key) for key in INPUT_KEYS if key in task}
    backbone = _rename_keys(task_input.get("backbone"), BACKBONE_KEYS)
    arrays = task.pop("arrays")
    input_arrays = {name: arrays[name] for name in arrays if name.startswith(("source_", "target_"))}
    input_name = FEATURES if isinstance(backbone, dict) and backbone.get("frozen") else PIXELS
    task["inputs"] = {input_name: task_input | {"backbone": backbone, "arrays": input_arrays}}
    task["shared_arrays"] = {name: arrays[name] for name in arrays if name not in input_arrays}
    return task


def migrate_checkpoint(state: State) -> State:
    """Convert the task in a stored run's checkpoint. Its weights need `migrate_weights`, once it is built."""
    return state | {"task": migrate_task(state["task"])}


def migrate_ood_detector(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename the out-of-distribution detector's tensors among an exported model's `weights`."""
    return _rename_keys(weights, OOD_DETECTOR_TENSORS)


def migrate_weights(weights: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
    """Rename the keys of a stored `state_dict` to those that `module` has.

    A key is renamed only if `module` lacks it and has the new one, so a custom method keeps its names.
    """
    module_keys = module.state_dict().keys()
    renames = {}
    for key in weights.keys() - module_keys:
        for old_suffix, new_suffix in STATE_DICT_SUFFIXES.items():
            new_key = key.removesuffix(old_suffix) + new_suffix
            if key.endswith(old_suffix) and new_key in module_keys:
                renames[key] = new_key
    return _rename_keys(weights, renames)


def has_config_checksum(fields: dict[str, Any]) -> bool:
    """Return whether a model config must match its `config_sha256`."""
    return fields["format"] >= FIRST_FORMAT_WITH_CHECKSUMS or "config_sha256" in fields


def read_weights_checksums(fields: dict[str, Any], weights_path: Path) -> list[str] | None:
    """Return the valid SHA-256 digests of the file at `weights_path`, or None if none is stored.

    A model of format 1 or 2 has its checksum in a hidden file, which a copy may lack.
    """
    if "weights_sha256" in fields:
        return [fields["weights_sha256"]]
    checksum_path = weights_path.parent / ".sweep" / f"{weights_path.name}.sha256"
    return checksum_path.read_text(errors="replace").split() if checksum_path.is_file() else None


def _rename_keys(fields: Any, new_names: dict[str, str]) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {new_names.get(key, key): value for key, value in fields.items()}
