"""Redaction of a run's records. Tables, figures and reports are built from the redacted copy.

Redacting the records, and not each output file, also covers the text that is drawn into figures.
"""

import copy
import re
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath
from typing import Any, TypeVar

from analysis.run_store.job_records import JobRecord, Record
from analysis.run_store.manifest import Manifest
from analysis.run_store.run_directory import RunDirectory
from search_spaces.redaction import HIDDEN, Redactor, is_secret_setting

R = TypeVar("R", bound=Record)

BUILTIN_IMPORT_PREFIX = "trainables."
PATH_IN_ARGUMENT = re.compile(r"(?:^|(?<==))'?(/.*?)'?(?=,\w+=|$)")
"""An absolute path in an argument such as `/a/b`, `/a/b,labels=/c/d.csv` or `weights=/e/f.pt`."""
EXCEPTION_SUMMARY = re.compile(
    r"(?P<memory>out of memory: )?"
    r"(?:(?P<file>/[^:]*?\.py), line (?P<line>\d+): )?"
    r"(?P<type>(?(file)\w+|[\w.]*(?:Error|Exception|Exit|BadInput)))(?:: |$)"
)
"""The start of a failure reason that describes an exception: its location, if known, and its type."""
DRIVER_REASON_PREFIXES = (
    "its worker died ",
    "its parent ",
    "its trials cannot be ranked",
    "it starts from ",
    "nothing could choose among its trials",
)
"""The failure reasons that the driver writes. They quote no exception, so they are kept. Stored runs
may contain any wording that a release has used."""


class RunRedactor:
    """Removes credentials, absolute paths, possible secrets and exception messages from a run's records.

    Args:
        manifest: The run's manifest, which names the paths and the settings to hide.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._class_names = {name for task in manifest.tasks.values() for name in task.classes}
        self._private_settings = _find_private_settings(manifest)
        texts = [*_iterate_strings(manifest.model_dump(exclude={"command"})), *shlex.split(manifest.command)]
        paths = {path for text in texts for path in PATH_IN_ARGUMENT.findall(text)}
        self._redact_text = cache(Redactor(paths - self._class_names).redact)

    def redact_setting(self, name: str, value: Any) -> Any:
        """Return the value to show for setting `name`, which may have a method's prefix."""
        if is_secret_setting(name, value) or name.rpartition(".")[2] in self._private_settings:
            return HIDDEN
        return self._redact_value(value)

    def redact_manifest(self, manifest: Manifest) -> Manifest:
        """Return a redacted copy of `manifest`."""
        return self.redact_record(manifest).model_copy(
            update={"command": self._redact_command(manifest.command)}
        )

    def redact_job_record(self, record: JobRecord) -> JobRecord:
        """Return a copy of `record` that keeps only the type and the location of its exception."""
        job = self.redact_record(record.job)
        reason = self._redact_text(_summarize_failure(record.reason))
        return record.model_copy(update={"job": job, "reason": reason, "traceback": ""})

    def redact_record(self, record: R) -> R:
        """Return a copy of `record` in which every string, including keys, is redacted."""
        return record.model_validate(self._redact_value(record.model_dump()))

    def _redact_value(self, value: Any, is_settings: bool = False) -> Any:
        if isinstance(value, str):
            return value if value in self._class_names else self._redact_text(value)
        if isinstance(value, list | tuple):
            return [self._redact_value(item) for item in value]
        if not isinstance(value, dict):
            return value
        redacted = {}
        for key, item in value.items():
            if is_settings and not isinstance(item, dict):
                redacted[key] = self.redact_setting(key, item)
            else:
                contains_settings = is_settings or key in ("settings", "defaults")
                redacted[self._redact_value(key)] = self._redact_value(item, contains_settings)
        return redacted

    def _redact_command(self, command: str) -> str:
        arguments: list[str] = []
        for argument in shlex.split(command):
            if arguments and arguments[-1] == "--set":
                name, _, value = argument.partition("=")
                is_boolean = value in ("true", "false")
                arguments.append(argument if is_boolean else f"{name}={self.redact_setting(name, value)}")
            else:
                arguments.append(self._redact_text(argument))
        return shlex.join(arguments)


def redact_run(run: RunDirectory) -> RunDirectory:
    """Return a copy of `run` whose manifest, plan and job records are safe to share.

    The copy shares the run's store, outputs and labels, and gives the same numbers. It is for reading only.
    """
    redactor = RunRedactor(run.manifest)
    redacted = copy.copy(run)
    redacted.manifest = redactor.redact_manifest(run.manifest)
    redacted.plan = redactor.redact_record(run.plan)
    redacted.records = {key: redactor.redact_job_record(record) for key, record in run.records.items()}
    return redacted


def _find_private_settings(manifest: Manifest) -> set[str]:
    """Return the text settings that only a user's method has, and that the study does not compare.

    Neither the name nor the value of such a setting shows whether it is a secret.
    """
    text_settings: set[str] = set()
    public_settings: set[str] = set()
    for task in (*manifest.tasks.values(), *manifest.earlier_tasks.values()):
        for method in task.methods.values():
            public_settings.update(method.space)
            if method.import_path.startswith(BUILTIN_IMPORT_PREFIX):
                public_settings.update(method.settings)
            text_settings.update(
                name for name, value in method.settings.items() if isinstance(value, str) and value
            )
    for hypothesis in manifest.hypotheses:
        for arm in hypothesis.arms.values():
            public_settings.update(name for settings in arm.settings.values() for name in settings)
    return text_settings - public_settings


def _summarize_failure(reason: str) -> str:
    """Drop the exception's message, which may quote any value that the failing code had."""
    if not reason or reason.startswith(DRIVER_REASON_PREFIXES):
        return reason
    match = EXCEPTION_SUMMARY.match(reason)
    if not match:
        return "an exception"
    summary = "out of memory" if match["memory"] else match["type"]
    if match["file"]:
        return f"{summary} in {PurePath(match['file']).name}, line {match['line']}"
    return summary


def _iterate_strings(value: Any) -> Iterator[str]:
    """Yield each line of each string in nested containers, including dictionary keys."""
    if isinstance(value, str):
        yield from value.splitlines()
    elif isinstance(value, dict):
        yield from _iterate_strings([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_strings(item)
