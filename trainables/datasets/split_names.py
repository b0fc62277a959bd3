"""Recognize a split in the name of a directory, a table or an array."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset", "dev", "crossval"), "validate"),
    **dict.fromkeys(("test", "testing", "testset", "eval", "evaluation", "holdout", "heldout"), "test"),
}
"""The canonical split for each word that denotes one."""
GENERIC_WORDS = {
    *("image", "images", "img", "imgs", "data", "dataset", "set", "split", "list"),
    *("label", "labels", "annotations", "metadata"),
}
"""Words that do not distinguish one dataset from another."""


class SplitName(NamedTuple):
    """A name, parsed into its split and its other words.

    Attributes:
        split: "train", "validate", "test", or "" if no word denotes a split.
        remainder: The other words, without `GENERIC_WORDS`. Splits of one dataset have equal remainders:
            `seg_train` and `seg_test` do, but `toy_train` and `test_tube` do not.
    """

    split: str
    remainder: str


@lru_cache(maxsize=4096)
def parse_split_name(name: str) -> SplitName:
    """Parse `name`, whose words are separated by punctuation, digits or camel case. The last split wins."""
    spaced_name = re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    words = re.findall(r"[^\W\d_]+|\d+", spaced_name.casefold())
    splits = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
    other_words = [word for word in words if word not in SPLIT_NAMES and word not in GENERIC_WORDS]
    return SplitName(splits[-1] if splits else "", " ".join(other_words))
