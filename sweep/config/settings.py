"""Resolves settings from config sources in order of precedence, and records the source of each value."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from analysis.run_store.job_records import Settings
from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.loader import validate_model
from search_spaces.schema import ConfigSource, Range
from trainables.datasets.settings import DataSettings
from trainables.method import Method
from trainables.networks.backbone import is_custom_backbone

DEFAULT_SOURCE = "default"
COMMAND_LINE_SOURCE = "--set"
METHOD_SOURCE = "fixed by the method"

UNSEARCHABLE_SETTINGS = ("steps", "evaluations")
"""ASHA compares trials at the same evaluation, so all trials of a search need the same schedule."""

ConfigSources = Mapping[str, ConfigSource]
"""In increasing order of precedence, by the name that `--dry-run` shows."""


class ResolvedSettings(NamedTuple):
    """The settings of one method, or of a task's images."""

    values: Settings
    """Every setting in canonical form, so that equal jobs get equal keys."""
    value_sources: dict[str, str]
    """By setting, the name of the config source that set its value."""
    space: dict[str, Any]
    """By searched setting, a list of choices or a range with `low`, `high` and `log`."""
    space_sources: dict[str, str]
    """By searched setting, the name of the config source that set its search space."""


def resolve_method_settings(name: str, method: type[Method], sources: ConfigSources) -> ResolvedSettings:
    """Resolve the values and the search space of the method `name`.

    A source that gives a setting a value removes it from the search space, unless a later source adds it.

    Raises:
        BadInput: If a value or a search space is invalid.
    """
    merged = _merge_sources(
        method.settings_class, f"{name}.", sources, method.settings_class.get_search_space()
    )
    for key, value in method.fixed_settings.items():
        merged.values[key] = value
        merged.value_sources[key] = METHOD_SOURCE
        merged.space.pop(key, None)
    values = validate_method_settings(name, method, merged.values)

    def canonicalize_value(key: str, value: Any) -> Any:
        return validate_method_settings(name, method, values | {key: value})[key]

    space: dict[str, Any] = {}
    for key, distribution in merged.space.items():
        if not distribution:
            raise BadInput(f"{name}.{key} cannot be searched over no choices")
        if key in UNSEARCHABLE_SETTINGS:
            raise BadInput(f"{name}.{key} cannot be searched")
        if isinstance(distribution, list):
            space[key] = [canonicalize_value(key, choice) for choice in distribution]
        else:
            bounds = {bound: canonicalize_value(key, distribution[bound]) for bound in ("low", "high")}
            space[key] = distribution | bounds
    return merged._replace(values=values, space=space)


def resolve_data_settings(sources: ConfigSources, fine_tune: bool) -> ResolvedSettings:
    """Resolve the settings of a task's images.

    Args:
        sources: The task's config sources.
        fine_tune: Whether to train a pretrained backbone if no source sets `frozen`.

    Raises:
        BadInput: If a value is invalid.
    """
    merged = _merge_sources(DataSettings, prefix="", sources=sources, default_space={})
    settings = validate_model(DataSettings, merged.values)
    if settings.weights and not settings.backbone:
        raise BadInput("weights needs backbone, which names the network that they are for")
    if settings.backbone and settings.frozen is None:
        is_custom = is_custom_backbone(settings.backbone)  # It may not be pretrained, so it is trained.
        settings = settings.model_copy(update={"frozen": not is_custom and not fine_tune})
        merged.value_sources["frozen"] = "your backbone" if is_custom else "the study, budget and hardware"
    return merged._replace(values=settings.model_dump(mode="json"))


def validate_method_settings(name: str, method: type[Method], settings: Settings) -> Settings:
    """Return `settings` in canonical form, with the defaults of the method `name` filled in.

    Raises:
        BadInput: If a setting is unknown or its value is invalid.
    """
    fields = method.settings_class.model_fields
    for key in settings:
        if key not in fields:
            _reject_image_setting(key)
            raise UnknownNameError(f"setting of {name}:", key, fields)
    return validate_model(method.settings_class, settings, prefix=f"{name}.").model_dump(mode="json")


def check_setting_names(source: ConfigSource, methods: Iterable[tuple[str, type[Method]]]) -> None:
    """Raise BadInput if `source` has a key that belongs neither to one of `methods` nor to the images."""
    fields = [(name, key) for name, method in methods for key in method.settings_class.model_fields]
    bare_keys = [key for _, key in fields]
    qualified_keys = [f"{name}.{key}" for name, key in fields]

    def check_key(key: str, valid_bare_keys: list[str]) -> None:
        choices = qualified_keys if "." in key else valid_bare_keys
        if key not in choices:
            _reject_image_setting(key.rpartition(".")[2])
            raise UnknownNameError("setting", key, choices)

    for key in source.settings:
        check_key(key, [*bare_keys, *DataSettings.model_fields])
    for key in source.search:
        check_key(key, bare_keys)


def _reject_image_setting(key: str) -> None:
    """Raise BadInput for an image setting that is used as a method's."""
    if key in DataSettings.model_fields:
        raise BadInput(
            f"{key} is an image setting, which all methods of a task share, so it cannot be searched, varied "
            f"or set for one method; give it one value under `settings`, or with --set {key}=VALUE"
        )


def _merge_sources(
    model: type[BaseModel], prefix: str, sources: ConfigSources, default_space: dict[str, Any]
) -> ResolvedSettings:
    """Merge what `sources` set for the fields of `model`, without validating it."""
    merged = ResolvedSettings(
        values={},
        value_sources=dict.fromkeys(model.model_fields, DEFAULT_SOURCE),
        space=dict(default_space),
        space_sources=dict.fromkeys(default_space, DEFAULT_SOURCE),
    )
    for source_name, source in sources.items():
        for key, value in _select_fields(source.settings, model, prefix).items():
            merged.values[key] = value
            merged.value_sources[key] = source_name
            merged.space.pop(key, None)
        for key, distribution in _select_fields(source.search, model, prefix).items():
            merged.space[key] = distribution.model_dump() if isinstance(distribution, Range) else distribution
            merged.space_sources[key] = source_name
    return merged


def _select_fields(entries: Mapping[str, Any], model: type[BaseModel], prefix: str) -> dict[str, Any]:
    """Return the entries for the fields of `model`. A key with `prefix` overrides the bare key."""
    selected = {}
    for field in model.model_fields:
        for key in (field, prefix + field):
            if key in entries:
                selected[field] = entries[key]
    return selected
