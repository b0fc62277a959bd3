"""The check that loading a model executes no code, and reads no file or URL, that its sender chose."""

import re
from collections.abc import Iterator
from typing import Any

from search_spaces.errors import BadInput
from trainables.datasets.backbones.loading import LOADER_ARGUMENT_PATTERN
from trainables.deployment.ensemble import ENSEMBLE_PATH
from trainables.networks.backbone import is_custom_backbone
from trainables.registry import METHODS
from trainables.task import Backbone, Task
from trainables.training.checkpoint import ModelSpec

BUILT_IN_METHODS = {
    ENSEMBLE_PATH,
    *(path for methods in METHODS.values() for path in methods.values()),
}
"""Exact import paths. A prefix check would be unsafe, since `trainables.method:torch.load` resolves too."""
REGISTRY_NAME_PATTERN = re.compile(r"\w[\w.-]*")
"""A name in timm's registry has no `:` or `/`, by which timm recognizes a repository or a directory."""
OPTION_NAME_PATTERN = re.compile(r"\w*")
MAX_ARGUMENT_VALUE = 1 << 16


class UntrustedCodeError(BadInput):
    """A model names code outside this package, and `trust_code` is not set."""


def check_trusted(spec: ModelSpec, task: Task, subject: str) -> None:
    """Verify that building `spec` for `task` runs only built-in methods and timm's own architectures.

    Args:
        spec: The stored method, with its parents.
        task: The stored task, which names the backbone.
        subject: The model's name in the error message.

    Raises:
        UntrustedCodeError: Anything else would be imported, downloaded or read.
    """
    if names := find_untrusted_names(spec, task):
        listed = ", ".join(f"{name!r:.120}" for name in names)
        raise UntrustedCodeError(
            f"{subject} names {listed}, which is not part of sweep and could run any code; "
            "if you trust its author, give --trust-code (in Python, trust_code=True)"
        )


def find_untrusted_names(spec: ModelSpec, task: Task) -> list[str]:
    """Return the import paths, backbone names and backbone arguments that need `trust_code`, each once."""
    names = [path for path in spec.import_paths if path not in BUILT_IN_METHODS]
    if task.backbone:
        names += _find_untrusted_backbone_parts(task.backbone)
    return list(dict.fromkeys(names))


def _find_untrusted_backbone_parts(backbone: Backbone) -> Iterator[str]:
    architecture = backbone.architecture or backbone.name
    if not REGISTRY_NAME_PATTERN.fullmatch(architecture):
        yield architecture
    elif is_custom_backbone(backbone.name):
        yield backbone.name
    for key, value in backbone.arguments.items():
        if LOADER_ARGUMENT_PATTERN.search(key) or not _is_layer_option(value):
            yield f"backbone argument {key}"


def _is_layer_option(value: Any) -> bool:
    """Return whether `value` is a size, a flag, a bare word such as `gelu`, or a list of those."""
    if isinstance(value, list):
        return all(_is_layer_option(item) for item in value)
    if isinstance(value, str):
        return bool(OPTION_NAME_PATTERN.fullmatch(value))
    return value is None or (isinstance(value, int | float) and abs(value) <= MAX_ARGUMENT_VALUE)
