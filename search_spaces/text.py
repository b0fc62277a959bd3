"""Formatting of counts and lists in messages."""

from collections.abc import Sequence

MAX_ITEM_LENGTH = 300


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` followed by `noun`, as in "1 label" and "1,200 labels".

    Args:
        count: The number of items.
        noun: The singular form.
        plural: The plural form, if it is not `noun` followed by "s".
    """
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def format_list(items: Sequence[object], limit: int = 5) -> str:
    """Join the first `limit` items and count the rest, as in "a, b and 4 more". Long items are truncated."""
    text = ", ".join(str(item)[:MAX_ITEM_LENGTH] for item in items[:limit])
    if len(items) > limit:
        text += f" and {len(items) - limit:,} more"
    return text
