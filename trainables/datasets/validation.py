"""Checks on domains and their labels before any training.

Each check raises `BadInput` with a message that names the offending images or classes, and the options that
would resolve the problem.
"""

import re
from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.labels import NO_CLASS
from search_spaces.text import format_list
from trainables.datasets.class_names import (
    find_combinations,
    find_similar_class,
    group_equivalent_classes,
    list_class_names,
    normalize_class_name,
)
from trainables.datasets.decoding import DecodedSplit
from trainables.datasets.domain import Domain
from trainables.datasets.spec import AmbiguousDatasetError
from trainables.task_types.base import Labels

MAX_CLASSES = 10_000
MAX_SUGGESTIONS = 200
MIN_MISSPELLING_SIMILARITY = 0.85
"""Class names of two sources that are at least this similar are reported as a likely misspelling."""
MIN_SUGGESTION_SIMILARITY = 0.6
"""A source class at least this similar to an unknown target class is suggested for `rename=`."""
MIN_PIXEL_STD = 1e-6


def check_label_types_match(source: Domain, other: Domain) -> None:
    """Check that `source` has labels, and that those of `other`, if it has any, are of the same type."""
    if source.label_type is None:
        problem = (
            f"the source {source.name} ({source.format}) has no labels; it needs a directory for each "
            f"class, or a table with a column of paths and a column named `label`{source.format_notes()}"
        )
        if not _is_table(source):
            raise BadInput(problem)
        raise _build_error(
            source, problem, {"label=COLUMN": "", "label=folders": "if each class has a directory"}
        )
    if other.label_type not in (None, source.label_type):
        problem = (
            f"{source.name} is labelled with {source.label_type}, but {other.name} with {other.label_type}"
        )
        raise _build_error(other, problem, {"label=none": "to read it without labels"})


def check_units_match(source: Domain, target: Domain) -> None:
    """Check that the source's regression targets are not in another unit than the target's angles."""
    if source.label_type != "numbers" or source.road_crop or source.spec["type"] or target.labels is None:
        return
    target_unit = 1.0 if target.road_crop else target.angle_unit  # A drive's angles are in radians.
    if target_unit and target_unit != source.angle_unit and (target.road_crop or source.angle_unit):
        raise _build_error(
            source,
            f"the numbers of {source.name} may be in another unit than the angles of {target.name}",
            {
                "unit=degrees": "",
                "unit=radians": "for a drive",
                "type=numbers": "to compare them unconverted",
            },
        )


def check_sources_compatible(sources: Sequence[Domain]) -> None:
    """Check that `sources` are fully labelled, distinct, and agree in label type and distortion."""
    first = sources[0]
    names_by_fingerprint: dict[str, str] = {}
    for source in sources:
        check_label_types_match(source, source)
        check_label_types_match(first, source)
        check_source_labelled(source)
        check_classes_distinct(source)
        if source.distortion != first.distortion:
            raise BadInput(f"{first.name} and {source.name} must have the same distortion, or none")
        fingerprint = source.images.compute_fingerprint()
        if fingerprint in names_by_fingerprint:
            raise BadInput(
                f"the sources {names_by_fingerprint[fingerprint]} and {source.name} are the same images"
            )
        names_by_fingerprint[fingerprint] = source.name


def check_sources_share_classes(sources: Sequence[Domain]) -> None:
    """Check that each of several `sources` has a class in common with another."""
    class_sets = [_get_label_set(source) for source in sources if source.label_type == "classes"]
    for index, classes in enumerate(class_sets):
        other_classes = set[str]().union(*class_sets[:index], *class_sets[index + 1 :])
        if classes.isdisjoint(other_classes):
            raise BadInput(
                f"the source {sources[index].name} shares no class with the others, and classes are "
                f"joined by name: it has {format_list(sorted(classes), 3)}, "
                f"and they have {format_list(sorted(other_classes), 3)}"
            )


def check_spellings_agree(sources: Sequence[Domain]) -> None:
    """Check that no class that only one of two sources has resembles one that only the other has."""
    for first, second in combinations(sources, 2):
        if first.label_type != "classes" or "exact" in (first.spec["spelling"], second.spec["spelling"]):
            continue
        first_classes, second_classes = _get_label_set(first), _get_label_set(second)
        renames = _suggest_renames(
            second_classes - first_classes, first_classes - second_classes, MIN_MISSPELLING_SIMILARITY
        )
        if renames:
            pairs = format_list([f"{old} and {new}" for old, new in renames.items()])
            raise _build_error(
                second,
                f"{second.name} and {first.name} have classes with nearly the same name: {pairs}",
                {_format_renames(renames): "to merge them", "spelling=exact": "to keep them distinct"},
            )


def check_classes_distinct(source: Domain) -> None:
    """Check that no label combines several classes, and that no two classes differ only in spelling.

    `Cat` and `cat` may be a typo, whereas `A` and `a` may be different letters, so the user must decide.
    """
    if source.label_type != "classes" or source.labels is None:
        return
    classes = list_class_names(source.labels)
    if _is_table(source) and not source.spec["combinations"]:
        combined_classes = find_combinations(classes)
        if combined_classes:
            raise _build_error(
                source,
                f"some images of {source.name} have several classes, and an image takes one: "
                f"{format_list(combined_classes)}",
                {"combinations=keep": "to make each combination a separate class"},
            )
    if source.spec["spelling"] or source.parts:
        return
    variants = [" and ".join(group) for group in group_equivalent_classes(classes).values() if len(group) > 1]
    if variants:
        raise _build_error(
            source,
            f"{source.name} has classes that differ only in spelling: {format_list(variants)}",
            {"spelling=exact": "to keep them distinct", "spelling=loose": "to merge them"},
        )


def check_source_labelled(source: Domain) -> None:
    """Check that every image of `source` has a label. A predefined test split is unused, and exempt."""
    is_missing = ~source.is_labelled
    if source.predefined_splits is not None:
        is_missing &= source.predefined_splits != "test"
    if is_missing.any():
        names = format_list(source.get_names(np.flatnonzero(is_missing)))
        choices = {f"class={cell}": "if that is a class" for cell in source.missing_labels.values()}
        choices["unlabelled=skip"] = "to skip them"
        raise _build_error(source, f"the source {source.name} has images without a label: {names}", choices)


def check_class_count(source: Domain, classes: tuple[str, ...]) -> None:
    """Check that there are at most MAX_CLASSES classes, and on average at least two images of each."""
    if len(classes) > min(MAX_CLASSES, len(source) // 2):
        raise BadInput(
            f"{source.name} has {len(classes):,} classes for {len(source):,} images "
            f"({format_list(classes, 3)}); the limit is {MAX_CLASSES:,} classes of two images each. "
            "If they are regression targets, call them `value`"
        )


def check_class_names_utf8(source: Domain, classes: tuple[str, ...]) -> None:
    """Check that `classes` can be stored as UTF-8. Directory names from another system's archive may not."""
    invalid_names = [ascii(name) for name in classes if re.search("[\ud800-\udfff]", name)]
    if invalid_names:
        raise BadInput(
            f"{source.name} has classes whose names are not UTF-8; rename them: {format_list(invalid_names)}"
        )


def check_labels_vary(source: Domain, labels: Labels) -> None:
    """Check that the encoded training `labels` of `source` are not all equal."""
    if labels.min() == labels.max():
        raise BadInput(
            f"every training image of {source.name} has the same label, so there is nothing to learn"
            f"{source.format_notes()}"
        )


def check_classes_known(target: Domain, labels: Labels, classes: Sequence[str] = ()) -> None:
    """Check that each label of `target` is one of the source's `classes`, or NO_CLASS.

    Args:
        target: The target domain.
        labels: Its encoded labels, with NaN where a label is absent or could not be encoded.
        classes: The source's classes, from which renames are suggested.
    """
    if target.labels is None:
        return
    unencoded = np.flatnonzero(target.is_labelled & np.isnan(labels))
    unknown = unencoded[
        [normalize_class_name(name) != NO_CLASS for name in target.labels[unencoded].tolist()]
    ]
    if not unknown.size:
        return
    unknown_classes = np.unique(target.labels[unknown]).tolist()
    renames = _suggest_renames(
        unknown_classes, set(classes) - _get_label_set(target), MIN_SUGGESTION_SIMILARITY
    )
    example = unknown_classes[0]
    raise _build_error(
        target,
        f"{target.name} has classes that the source lacks: {format_list(unknown_classes)} "
        f"({format_list(target.get_names(unknown))})",
        {
            _format_renames(renames or {example: "CLASS"}): "if the source has it under that name",
            _format_renames({example: NO_CLASS}): "if it is no class of the source",
            "label=none": "to read it without labels",
        },
    )


def check_images_vary(domain: Domain, train_split: DecodedSplit) -> None:
    """Check that the training pixels of `domain` are not all equal."""
    if train_split.std < MIN_PIXEL_STD:
        raise BadInput(f"every image of {domain.name} is one flat shade")


def _is_table(domain: Domain) -> bool:
    return domain.format.startswith("table")


def _get_label_set(domain: Domain) -> set[str]:
    return set() if domain.labels is None else set(domain.labels.tolist())


def _suggest_renames(
    names: Collection[str], classes: Collection[str], min_similarity: float
) -> dict[str, str]:
    matches = {
        name: find_similar_class(name, classes, min_similarity)
        for name in sorted(names)[:MAX_SUGGESTIONS]
        if name
    }
    return {name: match for name, match in matches.items() if match}


def _format_renames(renames: dict[str, str]) -> str:
    return ",".join(f"rename={old}:{new}" for old, new in renames.items())


def _build_error(domain: Domain, problem: str, choices: dict[str, str]) -> BadInput:
    """Return an error that spells out the domain's spec with each option in `choices`."""
    return BadInput(AmbiguousDatasetError(problem, choices).format_message(str(domain.spec)))
