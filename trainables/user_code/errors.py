"""Formats an exception as one line, with the source location that its author should read."""

import traceback
from pathlib import Path

from trainables.user_code.libraries import BUILTIN_DIRECTORY, is_user_file

METHODS_DIRECTORY = BUILTIN_DIRECTORY / "methods"


def describe_error(error: BaseException) -> str:
    """Return `FILE, line N: TYPE: MESSAGE` for `error`.

    The location is the innermost frame in user code or, failing that, in a built-in method. It is omitted if
    the traceback has neither.
    """
    if isinstance(error, SyntaxError) and error.filename:
        locations = [(error.filename, error.lineno)]
        message = error.msg
    else:
        locations = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        message = " ".join(str(error).split())
    description = f"{type(error).__name__}: {message}".removesuffix(": ")

    candidates = [(file, line) for file, line in locations if is_user_file(file)]
    if not candidates:
        candidates = [
            (file, line) for file, line in locations if Path(file).is_relative_to(METHODS_DIRECTORY)
        ]
    if not candidates:
        return description
    file, line = candidates[-1]
    return f"{file}, line {line}: {description}"
