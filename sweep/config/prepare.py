"""Prepares every task of a loaded study, and builds the run's manifest."""

import platform
from dataclasses import dataclass
from importlib.metadata import version

from analysis.evaluation.predictions import TARGET_LABELS
from analysis.hypothesis_testing.sequential_test import build_stages
from analysis.run_store.filesystem import FileStore
from analysis.run_store.manifest import Manifest
from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.task_types import CONSENSUS
from search_spaces.text import format_list
from sweep.config.hypotheses import resolve_hypotheses, select_methods
from sweep.config.job_count import check_job_count
from sweep.config.location import get_default_location
from sweep.config.options import RunOptions
from sweep.config.prepared_task import PreparedTask, prepare_task
from sweep.config.study import LoadedStudy
from sweep.config.tasks import TaskConfig, get_default_task_name, resolve_tasks
from sweep.labels.history import RunHistory
from sweep.version import __version__
from trainables.datasets.summary import summarize_domains
from trainables.task import Task

RECORDED_PACKAGES = ("torch", "ray", "optuna", "numpy", "scipy", "scikit-learn", "timm")


@dataclass(frozen=True)
class PreparedRun:
    """A manifest, with the data and the code that its digests refer to."""

    manifest: Manifest
    tasks: dict[str, PreparedTask]
    study_task_names: list[str]
    """Every task of the study, including those that `--only` excludes."""
    default_location: str
    """The run directory to use without `--out`."""

    @property
    def domain_summaries(self) -> list[str]:
        """Lines that describe how each domain was read, without duplicates."""
        lines = [line for task in self.tasks.values() for line in summarize_domains(task.pair.domains)]
        return list(dict.fromkeys(lines))

    @property
    def worker_tasks(self) -> list[Task]:
        """The task that each method's jobs receive, over all tasks."""
        return [worker_task for task in self.tasks.values() for worker_task in task.worker_tasks.values()]


def prepare_run(study: LoadedStudy) -> PreparedRun:
    """Decode the study's data into the cache, and build its manifest. The run directory is only read.

    Raises:
        BadInput: If the options, the data, the labels or the user's code are invalid.
    """
    options = study.options
    seed_count, max_seed_count = _get_seed_counts(study)
    all_configs = list(resolve_tasks(study))
    hypotheses = {config.name: resolve_hypotheses(study.spec, options.only, config) for config in all_configs}
    configs = [
        config
        for config in all_configs
        if hypotheses[config.name] or select_methods(study.spec, options.only, config)
    ]
    if options.labels and len(configs) > 1:
        names = format_list([config.name for config in configs])
        raise BadInput(f"--labels is for one target, and this study has {names}; give --source and --target")

    study_task_names = [config.name for config in all_configs]
    default_location = _get_default_location(study, configs)
    run_history = RunHistory(FileStore(options.out or default_location), study_task_names)
    tasks = {}
    for config in configs:
        history = run_history.load_task(config.name, config.task_type, config.classes, config.target)
        tasks[config.name] = prepare_task(study, config, hypotheses[config.name], history)
    _check_options(options, tasks)

    manifest = _build_manifest(study, tasks, seed_count, max_seed_count)
    check_job_count(manifest)
    return PreparedRun(manifest, tasks, study_task_names, default_location)


def _get_seed_counts(study: LoadedStudy) -> tuple[int, int | None]:
    """Return the initial number of seeds, and the maximum for inconclusive comparisons if there is one."""
    options = study.options
    seed_count = options.seeds or study.budget.seeds
    if options.max_seeds:
        if options.max_seeds < seed_count:
            raise BadInput(f"--max-seeds {options.max_seeds} is below the {seed_count} seeds to start with")
        return seed_count, options.max_seeds
    # Additional seeds only affect verdicts, so a study that only lists methods gets none by default.
    if study.spec.hypotheses and not options.seeds:
        return seed_count, study.budget.max_seeds
    return seed_count, None


def _get_default_location(study: LoadedStudy, configs: list[TaskConfig]) -> str:
    # The study's name does not identify a task of --source and --target, so that task's name is included.
    names = [
        config.name
        for config in configs
        if config.name == get_default_task_name(config.source, config.target)
    ]
    return get_default_location(study.name, names, study.budget_name, study.options.replicate)


def _check_options(options: RunOptions, tasks: dict[str, PreparedTask]) -> None:
    """Raise BadInput if `--only` or `--select-by` applies to none of `tasks`, or there is no task."""
    planned_names: set[str] = set()
    for task in tasks.values():
        planned_names.update(task.info.methods.keys() - task.exclusions.keys())
        planned_names.update(hypothesis.name for hypothesis in task.hypotheses)
    for name in options.only:
        if name not in planned_names:
            reasons = "; ".join(_describe_exclusions(tasks))
            raise BadInput(reasons or f"{name} is for another kind of task than this source and target")
    if not tasks:
        raise BadInput(f"nothing in {options.study} is for the kind of task that this source and target make")
    if options.select_by and all(task.info.recommend_by != options.select_by for task in tasks.values()):
        scores = [score for task in tasks.values() for score in task.info.validators]
        raise UnknownNameError("score", options.select_by, [*scores, CONSENSUS, TARGET_LABELS])


def _describe_exclusions(tasks: dict[str, PreparedTask]) -> list[str]:
    return [
        f"{excluded} is left out on {task_name}: {reason}"
        for task_name, task in tasks.items()
        for excluded, reason in task.exclusions.items()
    ]


def _build_manifest(
    study: LoadedStudy, tasks: dict[str, PreparedTask], seed_count: int, max_seed_count: int | None
) -> Manifest:
    spec, options = study.spec, study.options
    interim_analyses = build_stages(seed_count, max_seed_count)
    versions = {"python": platform.python_version(), "sweep": __version__}
    versions |= {package: version(package) for package in RECORDED_PACKAGES}
    return Manifest(
        study=study.name,
        description=spec.description,
        budget=study.budget_name,
        command=options.format_command(),
        replicate=options.replicate,
        interim_analyses=interim_analyses,
        declared_analyses=interim_analyses,
        uses_holm_correction=True,
        stores_images=not options.no_images,
        trials=study.trials,
        parallel_trials=study.budget.parallel_trials,
        tasks={name: task.info for name, task in tasks.items()},
        hypotheses=[hypothesis for task in tasks.values() for hypothesis in task.hypotheses],
        published=[result.model_dump() for result in spec.published],
        notes=[*spec.notes, *(f"{exclusion}." for exclusion in _describe_exclusions(tasks))],
        versions=versions,
    )
