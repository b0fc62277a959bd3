"""Matches the rows of a label table to images, even after the target's files were renamed or renumbered."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from analysis.run_store.job_records import compute_digest
from analysis.run_store.label_store import Label, LabelState
from search_spaces.errors import BadInput
from trainables.datasets.domain import Domain
from trainables.datasets.image_hashing import hash_bytes, scan_images
from trainables.datasets.label_tables import LabelRow, LabelTable, read_label_table
from trainables.datasets.readers.path_matching import NameIndex
from trainables.datasets.spec import AmbiguousDatasetError
from trainables.task_types.base import TaskType

MIN_CONSISTENT_ROWS = 5
"""A table is suspected of using previous paths only if this many rows agree with the store under them."""


class _Match(NamedTuple):
    image_id: str
    path: str


_Matches = dict[int, _Match]
"""By row index of the table."""


@dataclass(frozen=True)
class MatchedTable:
    """A label table whose rows are matched to images."""

    name: str
    """The file name."""
    digest: str
    """The digest of the paths and labels of its non-blank rows."""
    rows: list[tuple[str, LabelRow]]
    """Each matched row with its image id. The row's path is replaced by the path that the run uses."""
    unmatched_paths: list[str]
    """The paths of the non-blank rows that match no image."""


def compute_paths_digest(paths: Iterable[str]) -> str:
    """Return the digest that identifies a table from `suggest`, whatever labels are filled in."""
    return compute_digest(sorted(paths))


def match_table(
    location: Path,
    state: LabelState,
    target: Domain | None,
    target_name: str,
    task_type: TaskType,
    classes: Sequence[str],
) -> MatchedTable:
    """Read a label table, and match each row to an image.

    Args:
        location: The table's path, optionally followed by reader options.
        state: The task's label state, which has the paths of previous runs.
        target: The target's current files, which take precedence over `state`. None if they are unavailable.
        target_name: The target's name, which a path in the table may start with.
        task_type: Determines how labels are parsed.
        classes: The task's class names. Empty for regression.

    Raises:
        BadInput: If the table labels no image, gives one path two labels, or is ambiguous.
    """
    ids_by_path = state.path_mappings[-1]
    image_paths = target.get_names(np.arange(len(target))) if target else list(ids_by_path)
    table = read_label_table(location, [*image_paths, *ids_by_path], task_type, classes)
    image_indices = _find_image_indices(table, image_paths)  # Rejects ambiguous paths, even without a target.

    matches = _match_stored_paths(table, ids_by_path)
    file_digests = set(state.ids_by_file)
    if target:
        file_matches, matched_digests = _match_files(table, target, image_paths, image_indices, state)
        matches |= file_matches
        file_digests |= matched_digests
    with table.spec.suggest_options():
        matches = _match_previous_paths(table, state, matches) or matches
    matches = _drop_other_directories(table, matches, target_name, file_digests)
    _check_matches(table, matches, example_path=image_paths[0])

    rows = [
        (match.image_id, table.rows[row_index]._replace(path=match.path))
        for row_index, match in sorted(matches.items())
    ]
    unmatched_paths = [
        row.path for row_index, row in enumerate(table.rows) if row_index not in matches and not row.is_blank
    ]
    return MatchedTable(table.file.name, _compute_labels_digest(table), rows, unmatched_paths)


def _compute_labels_digest(table: LabelTable) -> str:
    return compute_digest(sorted((row.path, str(row.label)) for row in table.rows if not row.is_blank))


def _find_image_indices(table: LabelTable, image_paths: Sequence[str]) -> dict[int, int]:
    """Return, by row index, the index in `image_paths` of the only path that the row matches."""
    name_index = NameIndex(image_paths)
    image_indices = {}
    for row_index, row in enumerate(table.rows):
        candidates = name_index.find(row.path)
        if len(candidates) == 1:
            image_indices[row_index] = candidates[0]
        elif candidates and not row.is_blank:
            message = f"{len(candidates)} images are named {row.path}; include its directory"
            raise table.annotations.create_error(row_index, message)
    return image_indices


def _match_files(
    table: LabelTable,
    target: Domain,
    image_paths: Sequence[str],
    image_indices: dict[int, int],
    state: LabelState,
) -> tuple[_Matches, set[str]]:
    """Hash the target's files at `image_indices`. Return the matches, and the digests of those files."""
    # A table may list every image, so only the rows with a label or a group are hashed.
    used_indices = {
        row_index: image_index
        for row_index, image_index in image_indices.items()
        if not table.rows[row_index].is_blank or table.rows[row_index].group
    }
    if not used_indices:
        return {}, set()
    scan = scan_images(target, np.unique(list(used_indices.values()))).with_known_ids(state.ids_by_file)
    image_ids = dict(zip(scan.indices.tolist(), scan.ids.tolist(), strict=True))
    matches = {
        row_index: _Match(image_ids[image_index], image_paths[image_index])
        for row_index, image_index in used_indices.items()
    }
    return matches, set(scan.file_digests.tolist())


def _match_stored_paths(table: LabelTable, ids_by_path: Mapping[str, str]) -> _Matches:
    """Match each row whose candidate paths all belong to one image."""
    paths = list(ids_by_path)
    name_index = NameIndex(paths)
    matches = {}
    for row_index, row in enumerate(table.rows):
        paths_by_id = {ids_by_path[paths[index]]: paths[index] for index in name_index.find(row.path)}
        if len(paths_by_id) == 1:
            matches[row_index] = _Match(*paths_by_id.popitem())
    return matches


def _match_previous_paths(table: LabelTable, state: LabelState, current_matches: _Matches) -> _Matches | None:
    """Return the matches under the paths that the table was written for, if those now refer to other images.

    Raises AmbiguousDatasetError if the table fits previous paths better, and no `names=` option decides.
    """
    names_option = table.spec["names"]
    if names_option == "current":
        return None
    filled_rows = [row_index for row_index, row in enumerate(table.rows) if not row.is_blank]

    def conflicts_with_current(matches: _Matches) -> bool:
        return any(
            matches[row_index].image_id != current_matches[row_index].image_id
            for row_index in filled_rows
            if row_index in matches and row_index in current_matches
        )

    # A table that was read before, or that `suggest` wrote, keeps the images that it referred to then.
    if not names_option:
        for digest in (_compute_labels_digest(table), compute_paths_digest(row.path for row in table.rows)):
            if digest in state.ids_by_table:
                matches = _match_stored_paths(table, state.ids_by_table[digest])
                return matches if conflicts_with_current(matches) else None

    previous_matches = [_match_stored_paths(table, mapping) for mapping in reversed(state.path_mappings)]
    alternatives = [matches for matches in previous_matches if conflicts_with_current(matches)]
    if not alternatives:
        return None
    best_matches = max(alternatives, key=lambda matches: _count_consistent_rows(table, matches, state))
    if names_option:
        return best_matches

    consistent_count = _count_consistent_rows(table, best_matches, state)
    comparable_count = min(len(filled_rows), state.label_count or len(filled_rows))
    is_plausible = consistent_count >= max(MIN_CONSISTENT_ROWS, comparable_count / 2)
    if is_plausible and consistent_count > _count_consistent_rows(table, current_matches, state):
        raise AmbiguousDatasetError(
            f"some paths in {table.file} now refer to other images than before, and {consistent_count:,} of "
            "its rows match the images that were labelled or suggested under those paths",
            {
                "names=previous": "if it was written before the files were renamed",
                "names=current": "if it uses the current paths",
            },
        )
    return None


def _count_consistent_rows(table: LabelTable, matches: _Matches, state: LabelState) -> int:
    """Count the rows that repeat an image's stored label, or label an image that was suggested."""
    count = 0
    for row_index, match in matches.items():
        record = state.labels.get(match.image_id)
        label = table.rows[row_index].label
        if record and label is not None:
            is_pending_suggestion = record.label is None and record.round is not None
            if record.label == label or is_pending_suggestion:
                count += 1
    return count


def _drop_other_directories(
    table: LabelTable, matches: _Matches, target_name: str, file_digests: set[str]
) -> _Matches:
    """Drop the rows whose leading directories are not the target's, such as those of another camera."""
    rows_by_prefix: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row_index, match in matches.items():
        suffix_length = len(_split_path(match.path))
        rows_by_prefix[_split_path(table.rows[row_index].path)[:-suffix_length]].append(row_index)
    has_target_prefix = any(prefix[-1] == target_name for prefix in rows_by_prefix if prefix)

    def is_target_directory(prefix: tuple[str, ...]) -> bool:
        if not prefix or prefix[-1] == target_name:
            return True
        paths = [table.rows[row_index].path for row_index in rows_by_prefix[prefix]]
        if file := _find_existing_file(paths, table.file.parent):
            return hash_bytes(file.read_bytes()).hex() in file_digests
        # Paths that do not exist here may be from the machine on which the images were labelled.
        return not has_target_prefix

    kept_rows = set()
    for prefix, row_indices in rows_by_prefix.items():
        if is_target_directory(prefix):
            kept_rows.update(row_indices)
    return {row_index: match for row_index, match in matches.items() if row_index in kept_rows}


def _split_path(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[\\/]", path) if part.strip("."))


def _find_existing_file(paths: Iterable[str], table_directory: Path) -> Path | None:
    """Return the first of `paths` that exists, relative to the table or to the working directory."""
    for path in paths:
        for directory in (table_directory, Path.cwd()):
            file = directory / path.replace("\\", "/")
            if os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises for a name that is too long.
                return file
    return None


def _check_matches(table: LabelTable, matches: _Matches, example_path: str) -> None:
    labels_by_path: dict[str, Label | None] = {}
    for row_index, match in sorted(matches.items()):
        row = table.rows[row_index]
        if not row.is_blank and labels_by_path.setdefault(match.path, row.label) != row.label:
            raise table.annotations.create_error(
                row_index, f"{row.path} has another label on an earlier line"
            )
    if not labels_by_path:
        first_path = next(row.path for row in table.rows if not row.is_blank)
        raise BadInput(
            f"{table.file} names no image of this run's target: its paths are like {first_path}, and the "
            f"target's images are other files, with names like {example_path}"
        )
