"""The user-supplied labels of one task, as an append-only log that identifies images by content hash.

Each log entry is a separate file, because an object store cannot append. An entry has a checksum and is written
twice, so that one corrupt file loses nothing. docs/reference/run-directory.md describes the format.
"""

import hashlib
import json
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from filelock import FileLock
from pydantic import BaseModel

from analysis.run_store.filesystem import CorruptFileError, FileStore

ENTRY_NAME = re.compile(r"(?P<stem>(?P<number>\d{6,})-[0-9a-f]{8})\.[ab]\.jsonl")

LabelRole = Literal["training", "evaluation"]
Label = str | float
"""A class name, a regression target, or NO_CLASS."""


class ImageRecord(NamedTuple):
    """The file that an image was found in, and the split that it was assigned to."""

    image_id: str
    file_digest: str
    path: str
    split: str


class LabelChange(BaseModel):
    """An update to one image's label record. A field that is None leaves the stored value unchanged."""

    image_id: str
    path: str
    label: Label | None = None
    is_deleted: bool = False
    is_skipped: bool = False
    """Whether `suggest` requested its label, and the user left it blank."""
    role: LabelRole | None = None
    """An image keeps the first role that it gets."""
    round: int | None = None
    """The round of `suggest` that selected it. An evaluation image with a round was drawn at random."""
    group: str | None = None


class LabelLogEntry(BaseModel):
    """The updates that one command made."""

    command: Literal["run", "score", "suggest", "data"]
    """Only `run` supplies training labels. `data` marks a change in the labels of the dataset itself."""
    images: list[ImageRecord] = []
    """The images that are new, or have a new path or split."""
    changes: list[LabelChange] = []
    table: str = ""
    """The file name of the table that was read."""
    table_digest: str = ""
    """The digest of that table's paths and labels; for `suggest`, of the paths that it wrote."""
    table_ids: dict[str, str] = {}
    """The image id of each of those paths, so that the table stays valid when files are renamed."""


@dataclass
class LabelRecord:
    """The state of one image's label, after all log entries have been applied."""

    path: str
    label: Label | None = None
    role: LabelRole | None = None
    round: int | None = None
    group: str | None = None
    is_skipped: bool = False
    is_supplied: bool = False
    """Whether `run --labels` supplied a label. A label from `score` alone is never trained on."""
    labels_by_table: dict[str, Label | None] = field(default_factory=dict)
    """By file name, the latest label in each table of `run --labels`, with None for a deletion."""
    is_corrected_by_score: bool = False
    """Whether the latest change of `label` came from `score`."""

    @property
    def is_training_label(self) -> bool:
        return self.role == "training" and self.is_supplied and self.label is not None

    def was_corrected(self, table: str, label: Label | None) -> bool:
        """Return whether `run --labels` has already read `label`, and a later command has replaced it."""
        was_in_table = (table, label) in self.labels_by_table.items()
        was_in_any_table = label in self.labels_by_table.values()
        return label != self.label and (was_in_table or (was_in_any_table and self.is_corrected_by_score))

    @property
    def is_random_draw(self) -> bool:
        return self.role == "evaluation" and self.round is not None


class LabelState:
    """The result of applying a sequence of log entries.

    Attributes:
        entries: The applied entries, in order.
        labels: The label record of each image, by image id.
        images: The latest path and split of each image, by image id.
        ids_by_file: The image id of each file digest.
        path_mappings: The history of the mapping from path to image id. A new mapping starts whenever a known
            path is assigned to a different image.
        ids_by_table: The latest `table_ids` of each table digest.
    """

    def __init__(self, entries: Sequence[LabelLogEntry] = ()) -> None:
        self.entries: list[LabelLogEntry] = []
        self.labels: dict[str, LabelRecord] = {}
        self.images: dict[str, ImageRecord] = {}
        self.ids_by_file: dict[str, str] = {}
        self.path_mappings: list[dict[str, str]] = [{}]
        self.ids_by_table: dict[str, dict[str, str]] = {}
        for entry in entries:
            self.apply(entry)

    @property
    def label_count(self) -> int:
        return sum(record.label is not None for record in self.labels.values())

    def get_path(self, image_id: str) -> str:
        """Return the image's latest known path in the dataset, or else the path in its label table."""
        return self.images[image_id].path if image_id in self.images else self.labels[image_id].path

    def apply(self, entry: LabelLogEntry) -> None:
        self.entries.append(entry)
        self._apply_images(entry.images)
        if entry.table_digest:
            self.ids_by_table[entry.table_digest] = entry.table_ids
        for change in entry.changes:
            self._apply_change(entry, change)

    def _apply_images(self, images: Sequence[ImageRecord]) -> None:
        current = self.path_mappings[-1]
        if any(current.get(image.path, image.image_id) != image.image_id for image in images):
            self.path_mappings.append(dict(current))
        for image in images:
            self.images[image.image_id] = image
            self.ids_by_file[image.file_digest] = image.image_id
            self.path_mappings[-1][image.path] = image.image_id

    def _apply_change(self, entry: LabelLogEntry, change: LabelChange) -> None:
        record = self.labels.setdefault(change.image_id, LabelRecord(change.path))
        record.role = record.role or change.role
        if change.round is not None and change.role == record.role:
            record.round = change.round
        record.group = change.group or record.group
        record.is_skipped |= change.is_skipped
        if change.is_deleted or change.label is not None:
            record.is_corrected_by_score = entry.command == "score"
            record.label = change.label
            if entry.command == "run":
                record.is_supplied = True
                record.labels_by_table[entry.table] = change.label


class LabelStore:
    """Reads and appends to a label log.

    Args:
        store: The run directory.
        directory: The subdirectory that holds the log.
        initial_entries: Entries that are stored elsewhere, and are applied before those of the log.
    """

    def __init__(
        self, store: FileStore, directory: str, initial_entries: Sequence[LabelLogEntry] = ()
    ) -> None:
        self.store = store
        self.directory = directory
        self.initial_entries = initial_entries

    def read(self) -> LabelState:
        """Apply all entries. Raises CorruptFileError if both copies of one are corrupt or missing."""
        files_by_stem = defaultdict(list)
        numbers = set()
        for match in self._match_entry_files():
            files_by_stem[match["stem"]].append(f"{self.directory}/{match.string}")
            numbers.add(int(match["number"]))
        if missing := set(range(1, max(numbers, default=0))) - numbers:
            raise self._create_corruption_error(f"entry {min(missing):06d} is missing")
        entries = [self._read_entry(files) for files in files_by_stem.values()]
        return LabelState([*self.initial_entries, *entries])

    def refresh(self, state: LabelState) -> LabelState:
        """Return `state` if it has every entry of the log, and otherwise read the log again.

        The log is append-only, so comparing the number of entries suffices. `state` must come from `read`, plus
        any entries that the caller has both applied to it and appended. The caller must hold `lock`.
        """
        stored_count = len({match["stem"] for match in self._match_entry_files()})
        return state if len(self.initial_entries) + stored_count == len(state.entries) else self.read()

    def append(self, entry: LabelLogEntry) -> None:
        """Add `entry` to the log. The caller must hold `lock`."""
        number = 1 + max((int(match["number"]) for match in self._match_entry_files()), default=0)
        # An object store has no lock. There, the random suffix prevents concurrent entries from colliding.
        stem = f"{self.directory}/{number:06d}-{uuid.uuid4().hex[:8]}"
        # Unlike pydantic's encoder, json.dumps can encode a file name that is not valid UTF-8.
        body = json.dumps(entry.model_dump(exclude_defaults=True))
        header = json.dumps({"sha256": hashlib.sha256(body.encode()).hexdigest()})
        content = f"{header}\n{body}\n"
        self.store.write_all({f"{stem}.a.jsonl": content, f"{stem}.b.jsonl": content})

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold an exclusive file lock on the log. In an object store, this does nothing."""
        if not self.store.is_local:
            yield
            return
        self.store.make_directory(self.directory)
        with FileLock(f"{self.store.root}/{self.directory}/lock"):
            yield

    def _match_entry_files(self) -> list[re.Match[str]]:
        matches = (ENTRY_NAME.fullmatch(name) for name in self.store.list_names(self.directory))
        return [match for match in matches if match]

    def _read_entry(self, files: Sequence[str]) -> LabelLogEntry:
        for file in files:
            try:
                return self.store.read(file, _parse_entry)
            except CorruptFileError:
                continue
        raise self._create_corruption_error(f"every copy of {files[0].rpartition('/')[2]} fails its checksum")

    def _create_corruption_error(self, problem: str) -> CorruptFileError:
        return CorruptFileError(
            f"the labels in {self.store.format_path(self.directory)} are corrupt: {problem}. Restore that "
            "directory from a backup; nothing was changed"
        )


def _parse_entry(content: bytes) -> LabelLogEntry:
    header, body = content.splitlines()
    if json.loads(header)["sha256"] != hashlib.sha256(body).hexdigest():
        raise ValueError("checksum mismatch")
    return LabelLogEntry.model_validate(json.loads(body))
