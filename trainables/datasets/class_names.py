"""Match classes by name across domains that spell them differently."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

COMBINATION_SEPARATORS = {"|;,": 0.0, " +/&": 0.1}
"""For each set of separators, the fraction of classes that may look combined by chance (`baseball bat`)."""
WORD_SEPARATOR = re.compile(r"(?<=[^\W\d])(?:[ .'-]+(?=[^\W\d])|[ -](?=\d))|(?<=\d)[ -](?=[^\W\d])")


def normalize_class_name(name: str) -> str:
    """Normalize case, spaces and leading zeros: `Desk Lamp` equals `desk_lamp`, and `07` equals `7`."""
    words = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()
    normalized = " ".join(words)
    if normalized.isdecimal():
        return normalized.lstrip("0") or "0"
    return normalized


def list_class_names(labels: NDArray[np.str_]) -> tuple[str, ...]:
    """Return the distinct non-empty labels, sorted. Only canonically equivalent Unicode counts as equal."""
    names_by_nfc: dict[str, str] = {}
    for name in np.unique(labels).tolist():
        if name:
            names_by_nfc.setdefault(_normalize_nfc(name), name)
    return tuple(sorted(names_by_nfc.values(), key=lambda name: (normalize_class_name(name), name)))


def group_equivalent_classes(classes: Iterable[str]) -> dict[str, list[str]]:
    """Group the names that differ only in case, separators or leading zeros, by their common key."""
    groups = defaultdict(list)
    for name in classes:
        groups[_get_match_key(name)].append(name)
    return groups


def get_class_indices(labels: NDArray[np.str_], classes: tuple[str, ...]) -> NDArray[np.float64]:
    """Return each label's index in `classes`.

    A label matches the class of the same spelling, or else the only class that is equivalent to it.

    Returns:
        Floats of the same length as `labels`, with NaN for an empty or unmatched label.
    """
    exact_indices = {_normalize_nfc(name): index for index, name in enumerate(classes)}
    equivalent_indices = {
        key: exact_indices[_normalize_nfc(names[0])]
        for key, names in group_equivalent_classes(classes).items()
        if len(names) == 1
    }
    names, inverse = np.unique(labels, return_inverse=True)
    indices = np.full(len(names), np.nan)
    for position, name in enumerate(names.tolist()):
        if name:
            fallback = equivalent_indices.get(_get_match_key(name), np.nan)
            indices[position] = exact_indices.get(_normalize_nfc(name), fallback)
    return indices[inverse]


def rename_labels(labels: NDArray[np.str_], new_names: dict[str, str]) -> NDArray[np.str_]:
    """Return `labels` with each key of `new_names` replaced by its value."""
    names, inverse = np.unique(labels, return_inverse=True)
    return np.array([new_names.get(name, name) for name in names.tolist()], str)[inverse]


def number_classes(names: Sequence[str]) -> dict[str, str]:
    """Map each class name to its index, as text.

    A repeated name, such as ImageNet's `crane`, gets its index as a suffix: `crane (134)`.
    """
    groups = group_equivalent_classes(names)
    class_numbers = {}
    for index, name in enumerate(names):
        is_repeated = groups[_get_match_key(name)].count(name) > 1
        class_numbers[f"{name} ({index})" if is_repeated else name] = str(index)
    return class_numbers


def find_similar_class(name: str, classes: Iterable[str], cutoff: float) -> str | None:
    """Return the closest class with the same digits as `name`, if its similarity is at least `cutoff`."""
    digits = re.findall(r"\d+", name)
    candidates = {_get_match_key(other): other for other in classes if re.findall(r"\d+", other) == digits}
    matches = get_close_matches(_get_match_key(name), candidates, n=1, cutoff=cutoff)
    return candidates[matches[0]] if matches else None


def find_combinations(classes: Sequence[str]) -> list[str]:
    """Return the names that combine several classes, as `cat|dog` does beside `cat` and `dog`."""
    for separators, chance_fraction in COMBINATION_SEPARATORS.items():
        parts = {name: [part for part in re.split(f" *[{separators}] *", name) if part] for name in classes}
        compound_names = [name for name in classes if len(parts[name]) > 1]
        combinations = [name for name in compound_names if all(part in parts for part in parts[name])]
        if len(combinations) > chance_fraction * len(classes):
            return combinations
        # Tags may never occur alone. There are then more combinations than tags.
        tags = {part for name in compound_names for part in parts[name]}
        if len(compound_names) > len(tags):
            return compound_names
    return []


def _get_match_key(name: str) -> str:
    """Normalize `name` and drop separators next to letters: `T-shirt` equals `t_shirt` and `tshirt`."""
    return WORD_SEPARATOR.sub("", normalize_class_name(name)).removesuffix(".")


def _normalize_nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)
