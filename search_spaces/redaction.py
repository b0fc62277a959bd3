"""Redaction of credentials and absolute paths in text that is printed, stored or shared."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

HIDDEN = "[hidden]"
"""Replaces the value of a setting that may be a secret."""

# The second alternative matches a password with an unescaped "/", which AWS secret keys often contain.
URI_USERINFO = re.compile(r"(?<=://)(?:[^\s/?]*|[^\s/?:@]*:[^\s@]*)@")
SECRET_QUERY_PARAMETER = re.compile(
    r"(?<=[?&])[\w-]*(?:key|key_?id|secret|token|password|credential|signature|sig)=[^\s&'\"]*&?", re.I
)
PASSWORD_NAME = re.compile(r"passw(or)?d|passphrase|secret|credential|(api|access|private)_?key", re.I)
TOKEN_NAME = re.compile(r"(^|[._-])(token|key|auth|pwd|pass)$", re.I)
ABSOLUTE_PATH = re.compile(
    r"""(?<=')/[^'\n]+(?=')|(?<=")/[^"\n]+(?=")|(?:file://|(?<![\w./:~<)\]%-]))(?:/[^\s/'",;]+){2,}"""
)
"""In free text: a quoted path, which may contain spaces, or an unquoted one with at least two components."""


def remove_credentials(text: str) -> str:
    """Return `text` without the `user:password@` part and the secret query parameters of any URI in it."""
    if "://" not in text:
        return text
    return SECRET_QUERY_PARAMETER.sub("", URI_USERINFO.sub("", text))


def is_secret_setting(name: str, value: Any) -> bool:
    """Return whether a setting's name marks its value as a secret.

    Args:
        name: The setting's name, with or without a method's prefix.
        value: Its value. `cls_token=true` is not a secret, but `hub_token=abc` is.
    """
    if isinstance(value, bool) or value in (None, ""):
        return False
    return bool(PASSWORD_NAME.search(name) or (isinstance(value, str) and TOKEN_NAME.search(name)))


class Redactor:
    """Removes credentials from text, and shortens each absolute path in it to `.../NAME`.

    Args:
        known_paths: Absolute paths that are recognized even if they contain spaces. Each keeps as many
            trailing components as distinguish it from the others, so distinct paths stay distinct.
    """

    def __init__(self, known_paths: Iterable[str] = ()) -> None:
        paths = sorted({path for path in known_paths if path.strip("/")}, key=len, reverse=True)
        self._short_names = {path: _shorten_path(path, paths) for path in paths}
        alternatives = [rf"(?<![\w./]){re.escape(path)}(?![\w.-]*\w)" for path in paths]
        self._pattern = re.compile("|".join([*alternatives, ABSOLUTE_PATH.pattern]))

    def redact(self, text: str) -> str:
        """Return `text` with no credential and no absolute path."""
        return self._pattern.sub(self._replace_path, remove_credentials(text))

    def _replace_path(self, match: re.Match[str]) -> str:
        return self._short_names.get(match[0]) or _shorten_path(match[0], [])


def _shorten_path(path: str, all_paths: list[str]) -> str:
    """Return the shortest suffix of `path` that no other of `all_paths` has, after an ellipsis."""
    parts = PurePosixPath(path).parts[1:]
    others = {PurePosixPath(other).parts[1:] for other in all_paths} - {parts}
    length = 1
    while length < len(parts) and any(other[-length:] == parts[-length:] for other in others):
        length += 1
    return "/".join(["...", *parts[-length:]])
