"""Resolves a study's tasks: opens their domains and resolves their settings, without decoding any image."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.schema import TaskSpec
from sweep.config.hardware import expects_gpu
from sweep.config.settings import (
    ConfigSources,
    ResolvedSettings,
    resolve_data_settings,
    resolve_method_settings,
)
from sweep.config.study import LoadedStudy
from trainables.datasets import task_setup
from trainables.datasets.domain import Domain
from trainables.datasets.joining import join_sources
from trainables.datasets.loading import make_spec_absolute, open_domain
from trainables.datasets.preparation import infer_task_type
from trainables.datasets.settings import DataSettings
from trainables.method import Method, load_method_class
from trainables.registry import TASKS
from trainables.task_types import TASK_TYPES


@dataclass(frozen=True)
class TaskConfig:
    """One task of a study, with the methods that are available for it and their settings."""

    name: str
    task_type: str
    source: Domain
    source_location: str
    """The built-in name or absolute path of each source, one per line."""
    target: Domain
    test_distortions: list[str]
    """The task's `also_test_on`."""
    method_paths: Mapping[str, str]
    """By name, the import path of each method that supports `task_type`."""
    config_sources: ConfigSources
    resolved_data_settings: ResolvedSettings
    has_gpu: bool
    _method_settings: dict[str, ResolvedSettings] = field(default_factory=dict, init=False, repr=False)

    @property
    def data_settings(self) -> DataSettings:
        return DataSettings(**self.resolved_data_settings.values)

    @property
    def classes(self) -> tuple[str, ...]:
        """The source's class names, which are empty for regression."""
        return task_setup.get_classes(TASK_TYPES[self.task_type], self.source)

    def get_method_class(self, method: str) -> type[Method]:
        """Return the class of `method`. Raises BadInput if this task has no such method."""
        if method not in self.method_paths:
            raise UnknownNameError("method", method, self.method_paths)
        return load_method_class(self.method_paths[method])

    def resolve_settings(self, method: str) -> ResolvedSettings:
        """Return the settings of `method`, which are cached. Raises BadInput if they are invalid."""
        if method not in self._method_settings:
            method_class = self.get_method_class(method)
            self._method_settings[method] = resolve_method_settings(method, method_class, self.config_sources)
        return self._method_settings[method]

    def list_phases(self, *methods: str) -> list[str]:
        """Return `methods` and their ancestors in topological order. Raises BadInput for a cycle."""
        return list(dict.fromkeys(self._walk_phases(methods, descendants=())))

    def _walk_phases(self, methods: Iterable[str], descendants: tuple[str, ...]) -> Iterator[str]:
        for method in methods:
            if method in descendants:
                raise BadInput(f"{method} starts from itself")
            yield from self._walk_phases(self.get_method_class(method).starts_from, (*descendants, method))
            yield method


def resolve_tasks(study: LoadedStudy) -> Iterator[TaskConfig]:
    """Yield the task of `--source` and `--target`, or else the study's tasks, or else the built-in ones.

    Raises:
        BadInput: If a domain cannot be opened, two domains are incompatible, or an image setting is invalid.
    """
    options = study.options
    is_full_budget = study.budget_name == "full"
    has_gpu = expects_gpu(options, is_full_budget)
    fine_tune = is_full_budget and has_gpu and not study.spec.on_features
    open_cached_domain = cache(open_domain)  # Tasks often share a domain.
    for name, spec in _get_task_specs(study).items():
        first_source = open_cached_domain(spec.sources[0], options.data, None)
        other_sources = [
            open_cached_domain(location, options.data, first_source.label_type)
            for location in spec.sources[1:]
        ]
        source = join_sources([first_source, *other_sources])
        target = open_cached_domain(spec.target, options.data, source.label_type)
        source_locations = [make_spec_absolute(location, options.data) for location in spec.sources]
        _check_utf8(*source_locations, source.name, target.name, options.format_command())
        task_type = infer_task_type(source, target)
        config_sources = study.get_config_sources(task_setup.get_family(task_type, source, target), spec)
        yield TaskConfig(
            name=name or get_default_task_name(source, target),
            task_type=task_type.name,
            source=source,
            source_location="\n".join(source_locations),
            target=target,
            test_distortions=spec.also_test_on,
            method_paths=study.method_paths[task_type.name],
            config_sources=config_sources,
            resolved_data_settings=resolve_data_settings(config_sources, fine_tune),
            has_gpu=has_gpu,
        )


def get_default_task_name(source: Domain, target: Domain) -> str:
    """Return the name of a task that `--source` and `--target` define."""
    return f"{source.name}-to-{target.name}"


def _get_task_specs(study: LoadedStudy) -> dict[str, TaskSpec]:
    """Return the tasks by name. The task of `--source` and `--target` has the empty name."""
    options = study.options
    if options.source and options.target:
        return {"": TaskSpec(source=options.source, target=options.target)}

    def resolve_location(location: str) -> str:
        # A path in a study may also be relative to the study file.
        return make_spec_absolute(location, options.data, study.directory)

    specs = study.spec.tasks
    if not specs:
        specs = {name: TaskSpec(source=source, target=target) for name, (source, target) in TASKS.items()}
    resolved_specs = {}
    for name, spec in specs.items():
        sources = [resolve_location(source) for source in spec.sources]
        resolved_specs[name] = spec.model_copy(
            update={"source": sources, "target": resolve_location(spec.target)}
        )
    return resolved_specs


def _check_utf8(*texts: str) -> None:
    """Raise BadInput for text that run.json cannot store. The file names of images need not be UTF-8."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise BadInput(f"a path in {text} is not valid UTF-8; rename that file or directory") from error
