"""The column headers that denote an image path or a label. All are in normalized form."""

import re

PATH_HEADERS = (
    *("path", "filepath", "imagepath", "imgpath", "file", "filename", "imagefilename", "imgfilename"),
    *("image", "imagename", "img", "center", "centre", "imageid", "imgid", "frameid", "name", "id"),
)
"""In order of precedence."""
CLASS_HEADERS = ("class", "classname", "classid", "category")
NUMBER_HEADERS = ("value", "number")
GENERIC_LABEL_HEADERS = ("label", "labels", "labelname", "target", "y")
LABEL_HEADERS = (*CLASS_HEADERS, *NUMBER_HEADERS, *GENERIC_LABEL_HEADERS)


def normalize_header(header: str) -> str:
    """Return the key of `header`: case-folded, with only its letters and digits."""
    return re.sub(r"[\W_]", "", header.casefold())
