"""Redaction of failure reasons and of paths."""

import pytest

from analysis.report.redaction import redact_run
from analysis.run_store.run_directory import RunDirectory
from search_spaces.redaction import Redactor
from tests.support.helpers import STORED


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("/a b/m.py, line 3: LoginFailed: secret", "LoginFailed in m.py, line 3"),
        ("KeyError: 'secret'", "KeyError"),
        ("out of memory: OutOfMemoryError: secret", "out of memory"),
        ("secret: the last line of a multi-line message", "an exception"),
        ("its worker died 4 times", "its worker died 4 times"),
    ],
)
def test_failure_loses_exception_message_and_traceback(reason, expected):
    run = RunDirectory.open(STORED / "format-1/run")
    key, record = next(iter(run.records.items()))
    record.reason, record.traceback = reason, "secret"
    redacted = redact_run(run).records[key]
    assert (redacted.reason, redacted.traceback) == (expected, "")


@pytest.mark.parametrize("text", ["train/test", "1/2 of km/h", "https://example.org/a/b", "./a/b", "and /or"])
def test_redactor_keeps_text_that_is_no_absolute_path(text):
    assert Redactor(["/a", "/a/b"]).redact(text) == text
