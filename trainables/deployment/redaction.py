"""Removal of credentials and absolute paths from the settings in a model config."""

from pathlib import PurePath
from typing import Any

from search_spaces.redaction import HIDDEN, Redactor, is_secret_setting
from trainables.training.checkpoint import ModelSpec


def redact_settings(spec: ModelSpec) -> tuple[ModelSpec, list[str]]:
    """Remove credentials and absolute paths, which only a custom method's settings can hold.

    Returns:
        A redacted copy of `spec` and its parents, and the sorted names of the settings that changed.
    """
    redacted_names = set[str]()

    def redact_value(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: redact_value(f"{name}.{key}", item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [redact_value(name, item) for item in value]
        if not isinstance(value, str | PurePath):
            return value
        text = str(value)
        known_paths = [text] if text.startswith("/") else []
        redacted = HIDDEN if is_secret_setting(name, text) else Redactor(known_paths).redact(text)
        if redacted != text:
            redacted_names.add(name)
        return redacted

    def redact_spec(spec: ModelSpec) -> ModelSpec:
        return ModelSpec(
            method=spec.method,
            settings={name: redact_value(name, value) for name, value in spec.settings.items()},
            parents={name: redact_spec(parent) for name, parent in spec.parents.items()},
        )

    redacted_spec = redact_spec(spec)
    return redacted_spec, sorted(redacted_names)
