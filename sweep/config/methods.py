"""Resolves one method on one task: its inputs, its code, its manifest entry, and whether it is applicable."""

from analysis.run_store.manifest import ArmInfo, MethodInfo
from search_spaces.errors import BadInput, UnknownNameError
from sweep.config.tasks import TaskConfig
from trainables.datasets.preparation import DomainPair
from trainables.method import Method
from trainables.registry import MOTION_SCORE, SEMI_SUPERVISED_METHODS, get_score_names
from trainables.task import Task
from trainables.training import trainer
from trainables.training.checkpoint import ModelSpec
from trainables.user_code import CodeClosure, describe_error
from trainables.user_code.versions import get_library_versions


def select_worker_task(config: TaskConfig, method: str, pair: DomainPair) -> Task:
    """Return the task with only the inputs that `method` declares, or else inherits from its parents.

    Raises:
        BadInput: If the task lacks one of the inputs, or `method` and its parents read different inputs.
    """
    tasks: dict[str, Task] = {}
    for phase in config.list_phases(method):
        method_class = config.get_method_class(phase)
        parent_inputs = {parent: list(tasks[parent].inputs) for parent in method_class.starts_from}
        try:
            tasks[phase] = pair.select_inputs(method_class.inputs or next(iter(parent_inputs.values()), ()))
        except BadInput as error:
            raise BadInput(f"{phase}: {error}") from error
        for parent, inputs in parent_inputs.items():
            if inputs != list(tasks[phase].inputs):
                raise BadInput(
                    f"{phase} reads the inputs {', '.join(tasks[phase].inputs)}, but starts from {parent}, "
                    f"which reads {', '.join(inputs)}; a method and its parents must read the same inputs"
                )
    return tasks[method]


def select_semi_supervised_method(
    config: TaskConfig, pair: DomainPair, labelled_task: Task
) -> tuple[str, Task]:
    """Return the first applicable one of `SEMI_SUPERVISED_METHODS`, and the task that its jobs receive.

    Args:
        config: The task's configuration.
        pair: Its data.
        labelled_task: `pair.full_task` with the user's training labels attached.

    Raises:
        BadInput: If none is applicable, which requires the study to redefine one of them.
    """
    for method in SEMI_SUPERVISED_METHODS:
        if method in config.method_paths:
            task = labelled_task.select_inputs(list(select_worker_task(config, method, pair).inputs))
            if not find_exclusion_reason(config, ArmInfo(method=method), task):
                return method, task
    raise BadInput(f"none of {', '.join(SEMI_SUPERVISED_METHODS)} can learn from --labels on {config.name}")


def collect_worker_code(config: TaskConfig, method: str, task: Task) -> CodeClosure:
    """Return the modules that a worker imports, including the parts that `method` never runs."""
    return CodeClosure(*(path.partition(":")[0] for path in _list_entry_points(config, method, task)))


def build_method_info(config: TaskConfig, method: str, task: Task, objective: str | None) -> MethodInfo:
    """Return the manifest entry of `method`.

    Args:
        config: The task's configuration.
        method: The method's name.
        task: The task that its jobs receive.
        objective: The score that the study or the options select for searches, if any.

    Raises:
        BadInput: If no score is available to rank its trials.
    """
    method_class = config.get_method_class(method)
    settings = config.resolve_settings(method)
    fields = method_class.settings_class.model_fields
    defaults = {key: field.default for key, field in fields.items() if not field.is_required()}
    defaults |= {key: settings.values[key] for key in fields.keys() & method_class.task_dependent_settings}
    _check_default_objective(config, method, task)
    code = CodeClosure(*_list_entry_points(config, method, task))
    return MethodInfo(
        import_path=config.method_paths[method],
        parents=list(method_class.starts_from),
        predicts=method_class.predicts,
        uses_features=task.frozen,
        input_digest=task.digest,
        objective=_select_objective(config, method, task, objective),
        settings=settings.values,
        defaults={key: defaults[key] for key in settings.space if key in defaults},
        space=settings.space,
        code_digests=code.digests | get_library_versions([*code.libraries, *task.backbone_libraries]),
    )


def find_exclusion_reason(config: TaskConfig, arm: ArmInfo, task: Task) -> str | None:
    """Return why `arm` is not applicable to `task`, or None if it is.

    Raises:
        BadInput: If one of its networks cannot be built. They are built here to report that before training.
    """
    if config.get_method_class(arm.method).uses_labels and not task.has_labelled_target:
        return "a run with --labels adds it automatically"
    classes = {phase: config.get_method_class(phase) for phase in config.list_phases(arm.method)}
    has_applicability_check = any(cls.why_unsuited is not Method.why_unsuited for cls in classes.values())
    if arm.settings and not has_applicability_check:
        return None  # The method was already built without overrides, and building a backbone takes seconds.
    instances: dict[str, Method] = {}
    for phase, method_class in classes.items():
        settings = config.resolve_settings(phase).values | arm.settings.get(phase, {})
        spec = ModelSpec(method=config.method_paths[phase], settings=settings)
        try:
            instances[phase] = spec.build(
                task, {parent: instances[parent] for parent in method_class.starts_from}
            )
        except Exception as error:
            is_input_error = isinstance(error, ValueError) and _is_builtin(config, phase)
            raise BadInput(
                f"cannot build {phase}: {error if is_input_error else describe_error(error)}"
            ) from error
        if reason := instances[phase].why_unsuited():
            return reason if phase == arm.method else f"it starts from {phase}, and {reason}"
    return None


def _select_objective(config: TaskConfig, method: str, task: Task, requested: str | None) -> str:
    method_class = config.get_method_class(method)
    if not method_class.predicts:
        return method_class.score
    if requested:
        return requested
    has_custom_objective = method_class.score != Method.score and not _is_builtin(config, method)
    if MOTION_SCORE in get_score_names(task.kind, task.has_motion) and not has_custom_objective:
        return MOTION_SCORE
    return method_class.score


def _check_default_objective(config: TaskConfig, method: str, task: Task) -> None:
    method_class = config.get_method_class(method)
    if method_class.measure is not Method.measure:
        return  # The names that `measure` returns are known, and checked, at the first evaluation.
    message = f"no score can rank the trials of {method}"
    if method_class.predicts:
        scores = get_score_names(task.kind, task.has_motion)
        if method_class.score not in scores:
            raise BadInput(f"{message}: {UnknownNameError('score', method_class.score, scores)}")
    elif config.resolve_settings(method).space:
        raise BadInput(f"{message}: it neither predicts nor measures")


def _list_entry_points(config: TaskConfig, method: str, task: Task) -> list[str]:
    """Return the import paths of the trainer, of each phase of `method`, and of any custom backbone."""
    phase_paths = [config.method_paths[phase] for phase in config.list_phases(method)]
    return [trainer.__name__, *phase_paths, *task.custom_backbone_paths]


def _is_builtin(config: TaskConfig, method: str) -> bool:
    return config.method_paths[method].startswith("trainables.")
