"""Apply the options of a `DatasetSpec` that do not depend on the dataset's layout."""

from dataclasses import replace

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.band_validation import apply_band_options
from trainables.datasets.class_names import group_equivalent_classes, list_class_names, rename_labels
from trainables.datasets.decoding import find_readable_indices
from trainables.datasets.domain import Domain
from trainables.datasets.spec import DatasetSpec
from trainables.datasets.steering_units import convert_to_drive
from trainables.task import PixelRange

MAX_NAME_SUFFIXES = 3
"""How many values of `rows=` are appended to the domain's name."""


def apply_common_options(domain: Domain, spec: DatasetSpec) -> Domain:
    """Return `domain` with `spec` attached and its layout-independent options applied.

    Raises:
        BadInput: If an option does not fit the domain, or no image remains.
    """
    row_values = [row_filter.partition(":")[2] for row_filter in spec.get_all("rows") if ":" in row_filter]
    domain = replace(domain, spec=spec, name="-".join([domain.name, *row_values[:MAX_NAME_SUFFIXES]]))
    if spec["label"] == "none":
        domain = replace(domain, label_type=None, labels=None)
    if spec["split"] == "none":
        domain = replace(domain, predefined_splits=None)

    domain = apply_band_options(domain, spec)
    if spec["range"]:
        domain = replace(domain, images=domain.images.with_pixel_range(_parse_pixel_range(spec["range"])))

    if spec["rename"]:
        domain = _rename_classes(domain, spec.get_all("rename"))
    if spec["spelling"] == "loose":
        domain = _merge_equivalent_classes(domain)
    if spec["unit"] and domain.label_type != "classes":
        domain = convert_to_drive(domain)

    if spec["unlabelled"]:
        domain = domain.select(np.flatnonzero(domain.is_labelled))
    if spec["skip"]:
        names = domain.get_names(np.arange(len(domain)))
        domain = domain.select(np.flatnonzero([not spec.is_skipped(name) for name in names]))
    if spec["unreadable"]:
        domain = _drop_unreadable_images(domain)
    if not len(domain):
        raise BadInput(f"{spec} selects no images")
    return domain


def _parse_pixel_range(text: str) -> PixelRange:
    black, white = map(float, text.split(":"))
    if black >= white:
        raise BadInput(f"range= takes BLACK:WHITE with BLACK less than WHITE, not {text}")
    return PixelRange(black, white)


def _rename_classes(domain: Domain, renames: list[str]) -> Domain:
    if domain.labels is None or domain.label_type != "classes":
        raise BadInput(f"rename= requires class labels, and {domain.name} has none")
    classes = list_class_names(domain.labels)
    new_names = {}
    for rename in renames:
        # A class name may contain the colon that separates OLD from NEW.
        old_name = max((name for name in classes if rename.startswith(f"{name}:")), key=len, default=None)
        if old_name is None:
            raise BadInput(
                f"rename={rename} matches no class of {domain.name}, which has {format_list(classes, 20)}"
            )
        new_names[old_name] = rename.removeprefix(f"{old_name}:")
    class_numbers = {new_names.get(name, name): number for name, number in domain.class_numbers.items()}
    return replace(domain, labels=rename_labels(domain.labels, new_names), class_numbers=class_numbers)


def _merge_equivalent_classes(domain: Domain) -> Domain:
    if domain.labels is None or domain.label_type != "classes":
        return domain
    groups = group_equivalent_classes(list_class_names(domain.labels)).values()
    new_names = {name: group[0] for group in groups for name in group}
    return replace(domain, labels=rename_labels(domain.labels, new_names))


def _drop_unreadable_images(domain: Domain) -> Domain:
    readable_indices = find_readable_indices(domain.images, domain.name)
    unreadable_names = domain.get_names(np.setdiff1d(np.arange(len(domain)), readable_indices))
    if not unreadable_names:
        return domain
    note = f"skipped as unreadable: {format_list(unreadable_names, 3)}"
    return replace(domain, notes=(*domain.notes, note)).select(readable_indices)
