"""Code as an input of a job: the digest of the code that it runs, and imports from exactly that text."""

from trainables.user_code.closure import CodeClosure
from trainables.user_code.errors import describe_error
from trainables.user_code.loading import extend_import_path, load_object, resolve_object

__all__ = ["CodeClosure", "describe_error", "extend_import_path", "load_object", "resolve_object"]
