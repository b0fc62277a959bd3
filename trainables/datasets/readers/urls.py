"""Map an image's URL in an export to the local paths that it may refer to."""

import re
from urllib.parse import unquote

LABEL_STUDIO_LOCAL_FILE = re.compile(r".*/data/local-files/?\?d=([^&]+).*")
LABEL_STUDIO_UPLOAD = re.compile(r".*/upload/(?:\d+/)?([0-9a-f]{8}-(.+))")
"""Label Studio prefixes an uploaded file's name with a hash, and replaces its spaces with underscores."""
URL = re.compile(r"[a-z][a-z0-9+]+://([^?#]+).*")


def list_local_paths(url: str) -> list[str]:
    """Return the paths that `url` may refer to, most likely first. Return [] for a plain path."""
    if match := LABEL_STUDIO_LOCAL_FILE.fullmatch(url):
        return [unquote(match[1]), match[1]]
    if match := LABEL_STUDIO_UPLOAD.fullmatch(unquote(url)):
        return [match[1], match[2], match[2].replace("_", " ")]
    if match := URL.fullmatch(url):
        return [unquote(match[1])]
    return [unquote(url)] if "%" in url else []
