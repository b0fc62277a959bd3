"""Access to a user's modules, for the commands that take `--trust-code`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from trainables.user_code import extend_import_path


def allow_user_imports(trust_code: bool) -> AbstractContextManager[None]:
    """Return a context in which the working directory is on the import path, if `trust_code` is set.

    Otherwise it stays off the path, since a library's optional import could execute a module there.
    """
    return extend_import_path(Path.cwd()) if trust_code else nullcontext()
