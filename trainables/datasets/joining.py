"""Concatenate several labelled domains into one source, and align class names between domains."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from search_spaces.text import format_list
from trainables.batching.pixels import Pixels
from trainables.datasets import validation
from trainables.datasets.class_names import get_class_indices, list_class_names, rename_labels
from trainables.datasets.domain import Domain
from trainables.datasets.images import Images, Indices
from trainables.datasets.readers.directory_labels import is_unlabelled_name
from trainables.datasets.spec import DatasetSpec
from trainables.datasets.splitting import get_source_splits
from trainables.datasets.steering_units import convert_to_drive
from trainables.task import Crop, Shape


@dataclass(frozen=True)
class JoinedImages(Images):
    """The images of several domains, concatenated.

    Attributes:
        parts: The domains, in order.
        road_crop: The joined domain's road crop. Reading with it applies each part's own road crop.
    """

    parts: Sequence[Domain]
    road_crop: Crop | None

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def compute_fingerprint(self) -> str:
        return repr([(part.images.compute_fingerprint(), part.road_crop) for part in self.parts])

    def get_name(self, index: int) -> str:
        part, local_index = self._locate_image(index)
        return f"{part.name}/{part.images.get_name(local_index)}"

    def open(self, index: int, size_hint: Shape | None = None) -> Image.Image:
        part, local_index = self._locate_image(index)
        return part.images.open(local_index, size_hint)

    def read_stored_bytes(self, index: int) -> bytes:
        part, local_index = self._locate_image(index)
        return part.images.read_stored_bytes(local_index)

    def read(self, indices: Indices, shape: Shape, crop: Crop) -> Pixels:
        pixels = np.empty((len(indices), shape.height, shape.width, shape.channels), np.uint8)
        part_indices = self._offsets.searchsorted(indices, side="right") - 1
        for part_index in np.unique(part_indices):
            part = self.parts[part_index]
            is_in_part = part_indices == part_index
            part_crop = part.road_crop if part.road_crop and crop == self.road_crop else crop
            pixels[is_in_part] = part.images.read(
                indices[is_in_part] - self._offsets[part_index], shape, part_crop
            )
        return pixels

    @cached_property
    def _offsets(self) -> Indices:
        return np.cumsum([0] + [len(part) for part in self.parts])

    def _locate_image(self, index: int) -> tuple[Domain, int]:
        part_index = int(self._offsets.searchsorted(index, side="right")) - 1
        return self.parts[part_index], index - int(self._offsets[part_index])


def join_sources(sources: Sequence[Domain]) -> Domain:
    """Join labelled domains into one source domain, matching their classes by name.

    Each source contributes the training and validation images that it would have alone. Images in
    directories such as `no_label` are dropped, also from a single source.

    Raises:
        BadInput: If the sources are incompatible, or share no class.
    """
    sources = [_drop_unlabelled_directories(source) for source in sources]
    if len(sources) == 1:
        return sources[0]
    validation.check_sources_compatible(sources)
    road_crop = _choose_road_crop(sources)
    aligned_sources = _align_sources(sources, is_steering=road_crop is not None)
    validation.check_spellings_agree(aligned_sources)
    validation.check_sources_share_classes(aligned_sources)

    parts = [_select_train_and_validation(source) for source in aligned_sources]
    has_common_numbering = all(part.class_numbers == parts[0].class_numbers for part in parts)
    return replace(
        parts[0],
        name="+".join(part.name for part in parts),
        format=f"{len(parts)} sources",
        images=JoinedImages(parts, road_crop),
        labels=np.concatenate([part.labels for part in parts if part.labels is not None]),
        predefined_splits=np.concatenate(
            [part.predefined_splits for part in parts if part.predefined_splits is not None]
        ),
        groups=_concatenate_groups(parts),
        road_crop=road_crop,
        max_angle=min((part.max_angle for part in parts if part.max_angle), default=None),
        is_rendered=any(part.is_rendered for part in parts),
        caveat="; ".join(part.caveat for part in parts if part.caveat),
        notes=(),
        spec=DatasetSpec("SOURCE"),
        class_numbers=parts[0].class_numbers if has_common_numbering else {},
        parts=tuple(aligned_sources),
    )


def align_class_names(source: Domain, other: Domain) -> Domain:
    """Return `other` with the spelling of `source` for each class that they share.

    A dataset may give each class both a name and a number. Classes are matched by name if both domains
    have names, and else by number. `other` is returned unchanged unless both have class labels.
    """
    if source.labels is None or other.labels is None:
        return other
    if not source.label_type == other.label_type == "classes":
        return other
    source_classes = list_class_names(source.labels)
    other = _restore_missing_labels(other, source_classes)
    assert other.labels is not None

    source_names, source_numbers = _get_names_and_numbers(source)
    other_names, other_numbers = _get_names_and_numbers(other)
    literal_matches = get_class_indices(np.array(list_class_names(other.labels), str), source_classes)
    if not other_names and not np.isnan(literal_matches).any():
        new_labels = _match_labels(other_numbers, {name: name for name in source_classes})
    elif not other_names or not source_names:
        new_labels = _match_labels(other_numbers, source_numbers)
    else:
        new_labels = _match_labels(other_names, source_names)
        if new_labels:
            # Unmatched classes take their names, so that they cannot match a source class by number later.
            new_labels = other_names | new_labels
    if not new_labels:
        return other
    return replace(other, labels=rename_labels(other.labels, new_labels), class_numbers={})


def _drop_unlabelled_directories(source: Domain) -> Domain:
    """Drop the images in directories such as `no_label`, and name those directories in a note."""
    if source.labels is None:
        return source
    unlabelled_indices = np.flatnonzero(~source.is_labelled)
    directory_by_index = {}
    for index, name in zip(unlabelled_indices.tolist(), source.get_names(unlabelled_indices), strict=True):
        directory = next(filter(is_unlabelled_name, name.split("/")[:-1]), None)
        if directory:
            directory_by_index[index] = directory
    if not directory_by_index:
        return source
    note = (
        f"{len(directory_by_index):,} images in {format_list(sorted(set(directory_by_index.values())))} "
        "have no labels and are excluded (class=NAME reads a directory as a class)"
    )
    kept_indices = np.setdiff1d(np.arange(len(source)), list(directory_by_index))
    return replace(source, notes=(*source.notes, note)).select(kept_indices)


def _choose_road_crop(sources: Sequence[Domain]) -> Crop | None:
    """Return the first road crop that is smaller than the frame, or None if no source is a drive."""
    crops = [source.road_crop for source in sources if source.road_crop]
    if not crops:
        return None
    return next((crop for crop in crops if crop != Crop()), Crop())


def _align_sources(sources: Sequence[Domain], is_steering: bool) -> list[Domain]:
    """Give the sources common class names or angle units, and distinct names."""
    name_counts = Counter(source.name for source in sources)
    aligned_sources: list[Domain] = []
    for number, source in enumerate(sources, start=1):
        if is_steering:
            source = convert_to_drive(source)
        for earlier_source in aligned_sources:
            source = align_class_names(earlier_source, source)
        if name_counts[source.name] > 1:
            source = replace(source, name=f"{source.name}-{number}")
        aligned_sources.append(source)
    return aligned_sources


def _select_train_and_validation(source: Domain) -> Domain:
    splits = get_source_splits(source)
    return replace(source, predefined_splits=splits).select(np.flatnonzero(~np.isin(splits, ("test", ""))))


def _concatenate_groups(parts: Sequence[Domain]) -> NDArray[np.str_] | None:
    """Equal identifiers are one group across sources, since a patient may occur in several."""
    if all(part.groups is None for part in parts):
        return None
    return np.concatenate([np.full(len(part), "") if part.groups is None else part.groups for part in parts])


def _restore_missing_labels(domain: Domain, classes: Sequence[str]) -> Domain:
    """Turn cells such as `NA`, which were read as missing, into labels if they are in `classes`."""
    restored = {name: cell for name, cell in domain.missing_labels.items() if cell in classes}
    if domain.labels is None or not restored:
        return domain
    names = domain.get_names(np.arange(len(domain)))
    labels = [restored.get(name, label) for name, label in zip(names, domain.labels.tolist(), strict=True)]
    missing_labels = {name: cell for name, cell in domain.missing_labels.items() if name not in restored}
    return replace(domain, labels=np.array(labels, str), missing_labels=missing_labels)


def _get_names_and_numbers(domain: Domain) -> tuple[dict[str, str], dict[str, str]]:
    """Map each label to its class name, and to its class number, where the domain knows them."""
    assert domain.labels is not None
    labels = list_class_names(domain.labels)
    identity = {label: label for label in labels}
    if not all(label.isdecimal() for label in labels):
        numbers = domain.class_numbers
        return identity, {label: numbers[label] for label in labels if label in numbers}
    names = {number: name for name, number in domain.class_numbers.items() if not name.isdecimal()}
    return {label: names[label] for label in labels if label in names}, identity


def _match_labels(other_keys: dict[str, str], source_keys: dict[str, str]) -> dict[str, str]:
    """Map labels of the other domain to source labels with equivalent keys, omitting many-to-one matches."""
    source_labels = list(source_keys)
    indices = get_class_indices(
        np.array(list(other_keys.values()), str), tuple(source_keys.values())
    ).tolist()
    match_counts = Counter(indices)
    return {
        label: source_labels[int(index)]
        for label, index in zip(other_keys, indices, strict=True)
        if not math.isnan(index) and match_counts[index] == 1
    }
