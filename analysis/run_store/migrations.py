"""The versions of the run directory's format. No other module knows their numbers or how they differ.

Files of an earlier format are converted to the current records in memory, and stay unchanged on disk.

- Format 1 stores each image's predicted class without probabilities, and no predictions on the source.
- Formats 1 and 2 identify images by path, and keep a task's image index and labels in one file.
- Format 3 identifies images by content hash, and keeps labels in a label store.
"""

import json
from itertools import takewhile
from typing import Any

import numpy as np

from analysis.run_store.arrays import Arrays, unpack_arrays
from analysis.run_store.filesystem import CorruptFileError, FileStore
from analysis.run_store.job_records import JobRecord, Plan
from analysis.run_store.label_store import ImageRecord, Label, LabelChange, LabelLogEntry, LabelRole
from analysis.run_store.manifest import Manifest, TaskInfo
from search_spaces.errors import BadInput
from search_spaces.labels import NO_CLASS

FORMAT_VERSION = 3

JsonObject = dict[str, Any]

# For each record of the manifest, the current name of every key that has been renamed.
MANIFEST_KEYS = {
    "stages": "interim_analyses",
    "first_stages": "declared_analyses",
    "passes_on": "uses_holm_correction",
    "holds_images": "stores_images",
}
TASK_KEYS = {
    "kind": "task_type",
    "facts": "notes",
    "contents": "content_digests",
    "labels_file": "label_store_name",
    "constant": "constant_prediction",
    "constant_measures": "constant_metrics",
    "scores": "validators",
    "own_scores": "custom_validators",
}
METHOD_KEYS = {
    "path": "import_path",
    "on_features": "uses_features",
    "labels": "label_digest",
    "score": "objective",
    "code": "code_digests",
}
ARM_KEYS = {"stands_for": "original_arm"}

CLASS_ONLY_DTYPE = np.dtype([("class", np.uint16)])

# The values that format 2 was written with. They must not follow later changes of the defaults.
TRAINING_ROLE, EVALUATION_ROLE = 1, 2
ROLE_NAMES: dict[int, LabelRole] = {TRAINING_ROLE: "training", EVALUATION_ROLE: "evaluation"}
FOLD_COUNT = 6
SAMPLE_INDEX_SIZE = 5000
SOURCE_BLOCK_COUNT = 10

# The limits of the beam search in `_infer_random_draws`.
MAX_ROUNDS = 8
MAX_PREFIXES = 8
BEAM_WIDTH = 32


def read_manifest_file(store: FileStore, name: str) -> Manifest:
    """Read the manifest in file `name`, of any format.

    Raises:
        BadInput: If a later release wrote it.
        CorruptFileError: If it cannot be parsed.
    """
    version = store.read(name, lambda content: int(json.loads(content)["format"]))
    if version > FORMAT_VERSION:
        raise BadInput(
            f"{store.location} has format {version}; this version of sweep reads up to {FORMAT_VERSION}"
        )
    return store.read(name, lambda content: _migrate_manifest(json.loads(content), version))


def serialize_manifest(manifest: Manifest) -> str:
    """Return `manifest` as JSON of the current format."""
    return json.dumps({"format": FORMAT_VERSION} | json.loads(manifest.model_dump_json()))


def can_resume(manifest: Manifest) -> bool:
    """Return whether `run` can continue the run, and `suggest` can request labels for it."""
    return not _is_format_1(manifest)


def check_resumable(manifest: Manifest, location: str) -> None:
    """Raise BadInput unless `can_resume` holds for the run at `location`."""
    if not can_resume(manifest):
        raise BadInput(
            f"{location} has format 1, which stores no probabilities or image previews. Every command except "
            "`run` and `suggest` still opens it; run its study again with another --out"
        )


def parse_plan(content: bytes, manifest: Manifest) -> Plan:
    """Parse the plan.json of the run that has `manifest`."""
    if not _is_format_1(manifest):
        return Plan.model_validate_json(content)
    plan = json.loads(content)
    plan["searches"] = [search | {"seed": search["repeat"]} for search in plan["searches"].values()]
    plan["arms"] = [{name: [[key] for key in keys] for name, keys in arms.items()} for arms in plan["arms"]]
    return Plan.model_validate(plan)


def parse_job_record(content: bytes, manifest: Manifest) -> JobRecord:
    """Parse a job record of the run that has `manifest`."""
    record = json.loads(content)
    record.setdefault("derived_metric_digests", record.get("own_scores", {}))
    if _is_format_1(manifest):
        last_line = record["error"].strip().rpartition("\n")[2]
        record |= {"reason": last_line, "traceback": record["error"]}
    return JobRecord.model_validate(record)


def migrate_outputs(outputs: Arrays, key: str, manifest: Manifest, plan: Plan) -> Arrays:
    """Return the stored `outputs` of job `key` under their current names and dtypes."""
    if not outputs or not _is_format_1(manifest):
        return outputs
    task = manifest.tasks[plan.jobs[key].task]
    migrated = {}
    for name, array in outputs.items():
        if name != "frames" and task.classes:
            array = array.astype(np.uint16)[..., None].view(CLASS_ONLY_DTYPE)
        if name == "validate":
            migrated["target_validate"] = array
        elif name.startswith("test"):
            migrated |= _split_target_outputs(array, name.removeprefix("test"), task)
        else:
            migrated[name] = array
    return migrated


def read_path_keyed_index(store: FileStore, task: TaskInfo) -> Arrays:
    """Return the image index of a task without `has_image_ids`. Each image's path serves as its id."""
    arrays = _read_labels_file(store, task)
    training_values = np.where(arrays["roles"] == TRAINING_ROLE, arrays["given"], np.nan)
    index = arrays | {
        "image_ids": arrays["names"],
        "values": arrays["from_data"],
        "training_values": training_values,
        "training_folds": _assign_folds(training_values),
    }
    if "source_values" in arrays and "source_blocks" not in arrays:
        index["source_blocks"] = _approximate_source_blocks(len(arrays["source_values"]), task)
    return index


def read_path_keyed_labels(store: FileStore, task: TaskInfo, replicate: int) -> list[LabelLogEntry]:
    """Return the splits and the user's labels of a task without `has_image_ids`, as label log entries."""
    arrays = _read_labels_file(store, task)
    paths, values, roles, supplied = (
        arrays["names"].tolist(),
        arrays["values"],
        arrays["roles"],
        arrays["given"],
    )

    splits = np.full(len(paths), "train", "U8")
    splits[: task.validation_slice.start] = "test"
    splits[task.validation_slice] = "validate"
    images = [
        ImageRecord(image_id=path, file_digest=path, path=path, split=split)
        for path, split in zip(paths, splits.tolist(), strict=True)
    ]

    evaluation_indices = set(np.flatnonzero(roles == EVALUATION_ROLE).tolist())
    rounds = _infer_random_draws(evaluation_indices, len(paths), task, replicate)
    run_changes = [
        LabelChange(
            image_id=paths[index],
            path=paths[index],
            label=_decode_label(supplied[index], task),
            is_skipped=bool(np.isnan(supplied[index])),
            role=ROLE_NAMES[roles[index]],
            round=rounds.get(index),
        )
        for index in np.flatnonzero(roles).tolist()
    ]

    overrides_data = ~np.isnan(values) & (values != arrays["from_data"])
    is_from_score = overrides_data & ((roles != EVALUATION_ROLE) | np.isnan(supplied))
    score_changes = [
        LabelChange(image_id=paths[index], path=paths[index], label=_decode_label(values[index], task))
        for index in np.flatnonzero(is_from_score).tolist()
    ]
    return [
        LabelLogEntry(command="run", images=images, changes=run_changes),
        LabelLogEntry(command="score", changes=score_changes),
    ]


def _is_format_1(manifest: Manifest) -> bool:
    return not manifest.has_probabilities


def _migrate_manifest(manifest: JsonObject, version: int) -> Manifest:
    if version == 1:
        manifest = _upgrade_format_1_manifest(manifest)
    manifest = _rename_keys(manifest, MANIFEST_KEYS)
    for field in ("tasks", "earlier_tasks"):
        tasks = manifest.get(field, {})
        manifest[field] = {name: _migrate_task(task, version) for name, task in tasks.items()}
    for hypothesis in manifest["hypotheses"]:
        hypothesis["arms"] = {name: _rename_keys(arm, ARM_KEYS) for name, arm in hypothesis["arms"].items()}
    return Manifest.model_validate(manifest)


def _migrate_task(task: JsonObject, version: int) -> JsonObject:
    task = _rename_keys(task, TASK_KEYS)
    task["methods"] = {name: _rename_keys(method, METHOD_KEYS) for name, method in task["methods"].items()}
    if version <= 2:
        task |= {"has_image_ids": False, "prefers_random_sample": False}
    return task


def _rename_keys(record: JsonObject, new_names: dict[str, str]) -> JsonObject:
    """If `record` has a key under both names, the value of the new name is kept."""
    renamed = {new_names[key]: value for key, value in record.items() if key in new_names}
    return renamed | {key: value for key, value in record.items() if key not in new_names}


def _upgrade_format_1_manifest(manifest: JsonObject) -> JsonObject:
    """Return the manifest with the keys of format 2."""

    def spend_alpha_equally(seed_counts: list[int]) -> list[tuple[int, float]]:
        return [(seed_count, 1 / len(seed_counts)) for seed_count in seed_counts]

    tasks = {
        name: task | {"kind": "steering" if task["steering"] else task["kind"], "labels_file": task["digest"]}
        for name, task in manifest["tasks"].items()
    }
    return manifest | {
        "stages": spend_alpha_equally(manifest["looks"]),
        "first_stages": spend_alpha_equally(manifest["first_looks"]),
        "tasks": tasks,
        "earlier_tasks": {},
        "hypotheses": [
            hypothesis | {"comparisons": hypothesis["pairs"]} for hypothesis in manifest["hypotheses"]
        ],
        "has_probabilities": False,
    }


def _split_target_outputs(array: np.ndarray, variant_suffix: str, task: TaskInfo) -> Arrays:
    """Format 1 concatenates the predictions of the target's three splits under the name `test`."""
    test, validate, train = np.split(array, [task.validation_slice.start, task.validation_slice.stop])
    splits = {"target_test": test, "target_validate": validate, "target_train": train}
    if not variant_suffix:
        del splits["target_validate"]  # The array `validate` has it at every evaluation.
    return {split + variant_suffix: part for split, part in splits.items() if len(part)}


def _read_labels_file(store: FileStore, task: TaskInfo) -> Arrays:
    """Read the labels file of format 1 or 2, with defaults for its optional arrays."""
    try:
        arrays = store.read(f"labels/{task.label_store_name}.npz", unpack_arrays)
    except CorruptFileError as error:
        raise CorruptFileError(
            f"{error}, and it holds the target's labels; restore it, or give another --out"
        ) from error
    image_count = len(arrays["names"])
    defaults = {
        "roles": np.zeros(image_count),
        "given": np.full(image_count, np.nan),
        # Format 1 does not distinguish the dataset's labels from those of `score`, so all count as the latter.
        "from_data": np.full(image_count, np.nan),
    }
    return defaults | arrays


def _assign_folds(training_values: np.ndarray) -> np.ndarray:
    """Return the stratified cross-validation folds of format 2, with -1 for an image in no fold."""
    indices = np.flatnonzero(~np.isnan(training_values))
    folds = np.full(len(training_values), -1, np.int8)
    if len(indices) > 1:
        sorted_by_label = indices[training_values[indices].argsort(kind="stable")]
        folds[sorted_by_label] = np.arange(len(indices)) % FOLD_COUNT
    return folds


def _approximate_source_blocks(image_count: int, task: TaskInfo) -> np.ndarray:
    """A recorded drive's source validation split had at most SOURCE_BLOCK_COUNT blocks, which were not stored."""
    indices = np.arange(image_count)
    is_recorded_drive = task.task_type == "steering" and (task.video or not task.rendered)
    return indices * SOURCE_BLOCK_COUNT // image_count if is_recorded_drive else indices


def _decode_label(value: float, task: TaskInfo) -> Label | None:
    if np.isnan(value):
        return None
    if not task.classes:
        return float(value)
    return NO_CLASS if value < 0 else task.classes[int(value)]


def _infer_random_draws(
    evaluation_indices: set[int], image_count: int, task: TaskInfo, replicate: int
) -> dict[int, int]:
    """Return the round in which `suggest` drew each evaluation image, or {} unless it drew them all.

    Format 2 did not record the rounds. Each round took a prefix of a seeded permutation of the remaining test
    images, so a beam search over the prefix lengths recovers them.
    """
    sample_size = min(image_count, SAMPLE_INDEX_SIZE)
    sample = np.linspace(0, image_count - 1, sample_size).round().astype(np.int64)
    test_sample = sample[sample < task.sizes["target_test"]]
    beam: list[dict[int, int]] = [{}]
    for round_number in range(1, MAX_ROUNDS + 1):
        candidates = []
        for rounds in beam:
            remaining = test_sample[~np.isin(test_sample, list(rounds))]
            permutation = np.random.default_rng(replicate).permutation(remaining).tolist()
            drawn = list(takewhile(lambda index: index in evaluation_indices, permutation))
            # The end of `drawn` may by chance belong to a later round, so shorter prefixes are tried too.
            for length in range(len(drawn), 0, -1)[:MAX_PREFIXES]:
                candidates.append(rounds | dict.fromkeys(drawn[:length], round_number))
        beam = sorted(candidates, key=len, reverse=True)[:BEAM_WIDTH]
        if beam and len(beam[0]) == len(evaluation_indices):
            return beam[0]
    return {}
