"""Recognize columns that describe an image's file or origin. They are labels only if `label=` says so."""

import re

from trainables.datasets.readers.inference.image_table import ImageTable

PROVENANCE_HEADER_KEY = re.compile(
    r"(image|photo|file|source|original)?"
    r"(licen[cs]es?(name|type|id|url)?|copyright(holder|owner)?|rights(holder)?|credits?|attribution|"
    r"photographer|url|uri|link|md5(sum)?|sha(1|256)(sum)?|checksum|hash|filesize|bytes|mimetype)"
    r"|annotationid|annotator|leadtime|createdat|updatedat"
)
DESCRIPTIVE_HEADER_KEY = re.compile(
    r"(image|photo|file)?(author|artist|creator|owner|source|title|caption|description|comments?|notes?|"
    r"date(time|taken)?|time(stamp)?|width|height|size|format)"
)
"""Metadata only beside provenance or dimension columns. Alone, a painting's `artist` may be the label."""


def find_metadata_columns(table: ImageTable) -> list[int]:
    """Return the columns of credits, URLs, checksums, dimensions and similar metadata."""
    has_provenance = any(map(PROVENANCE_HEADER_KEY.fullmatch, table.keys))
    has_dimensions = "width" in table.keys and "height" in table.keys
    if not has_provenance and not has_dimensions:
        return []
    return [
        column
        for column, key in enumerate(table.keys)
        if PROVENANCE_HEADER_KEY.fullmatch(key) or DESCRIPTIVE_HEADER_KEY.fullmatch(key)
    ]
