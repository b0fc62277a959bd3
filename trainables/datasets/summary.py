"""One-line summaries of how each domain was read."""

from collections.abc import Iterator

from search_spaces.text import format_list, pluralize
from trainables.datasets.class_names import list_class_names
from trainables.datasets.domain import Domain
from trainables.task import Side


def summarize_domains(domains: dict[Side, Domain]) -> Iterator[str]:
    """Yield a line for each source, and one for the target."""
    for side, domain in domains.items():
        for part in domain.parts or [domain]:
            yield "; ".join([f"{side} {part.name}: {', '.join(_list_properties(part))}", *list_notes(part)])


def list_notes(domain: Domain) -> list[str]:
    """Return the reader's notes, and one on cells such as `NA` that were read as no label."""
    notes = list(domain.notes)
    if domain.labels is not None and domain.missing_labels:
        cell_values = format_list(sorted(set(domain.missing_labels.values())))
        notes.append(f"{len(domain.missing_labels):,} cells ({cell_values}) are read as no label")
    return notes


def describe_groups(domain: Domain) -> str:
    """Return the number of groups and their column, or "" for a domain without groups."""
    if domain.groups is None:
        return ""
    group_count = len(set(domain.groups.tolist()) - {""})
    return f"{group_count:,} groups by {domain.group_column} (each stays in one split)"


def _list_properties(domain: Domain) -> list[str]:
    noun = "frames" if domain.is_video else "images"
    properties = [f"{len(domain):,} {noun} ({domain.format})", _describe_labels(domain)]
    if domain.groups is not None:
        properties.append(describe_groups(domain))
    if domain.has_predefined_splits:
        properties.append("predefined splits")
    if domain.images.pixel_range:
        properties.append(f"pixels from {domain.images.pixel_range}")
    return properties


def _describe_labels(domain: Domain) -> str:
    if domain.labels is None or not domain.is_labelled.any():
        return "no labels"
    labels = domain.labels[domain.is_labelled]
    if domain.label_type == "classes":
        classes = list_class_names(labels)
        description = f"{pluralize(len(classes), 'class', 'classes')} ({format_list(classes, 3)})"
    else:
        value_range = f"from {labels.min():.3g} to {labels.max():.3g}"
        description = f"angles {value_range} radians" if domain.road_crop else f"numbers {value_range}"
    if len(labels) < len(domain):
        description += f" for {len(labels):,} of them"
    return description
