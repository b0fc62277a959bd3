"""Loads a study together with the run options, imports the code that it names, and validates its names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.loader import find_study, read_budgets, read_study, validate_model
from search_spaces.schema import Budget, ConfigSource, Study, TaskSpec
from search_spaces.task_types import DatasetFamily
from sweep.config.custom_scores import BUILTIN_SCORES, CustomScore
from sweep.config.options import RunOptions
from sweep.config.settings import COMMAND_LINE_SOURCE, ConfigSources, check_setting_names
from trainables.method import load_method_class
from trainables.registry import METHODS
from trainables.user_code import extend_import_path, load_object


class LoadedStudy:
    """A validated study with its run options. Create one with `load_study`.

    Attributes:
        name: The study file's stem.
        directory: The directory of the study file.
        spec: The content of the study file.
        options: The run options.
        budget_name: The budget's name, from the options or else the study.
        budget: That budget.
        trials: The number of trials in each search.
        custom_scores: The study's custom scores by name.
        method_paths: The import path of each built-in and custom method, by task type and method name.
    """

    def __init__(self, path: Path, options: RunOptions) -> None:
        self.name = path.stem
        self.directory = path.absolute().parent
        self.spec = read_study(path)
        self.options = options
        self.budget_name = options.budget or self.spec.budget
        self.budget = _load_budget(self.spec, self.budget_name)
        self.trials = self._get_trial_count()
        self.custom_scores = {name: CustomScore(name, path) for name, path in self.spec.scores.items()}
        self._check_score_names()
        self.method_paths = _load_method_paths(self.spec)
        self._overrides = validate_model(ConfigSource, {"settings": options.set})
        self._check_method_names()
        _check_cross(self.spec)
        self._check_setting_names()

    def get_config_sources(self, family: DatasetFamily, task: TaskSpec) -> ConfigSources:
        """Return the config sources of `task`, in increasing order of precedence."""
        spec, budget = self.spec, self.budget_name
        return {
            f"budget {budget}": self.budget.families[family],
            "study": spec,
            f"study, families.{family}": spec.families.get(family, ConfigSource()),
            f"study, budgets.{budget}.{family}": spec.budgets.get(budget, {}).get(family, ConfigSource()),
            f"study, this task's budgets.{budget}": task.budgets.get(budget, ConfigSource()),
            COMMAND_LINE_SOURCE: self._overrides,
        }

    def _get_trial_count(self) -> int:
        if self.options.trials is not None:
            return self.options.trials
        if isinstance(self.spec.trials, dict):
            return self.spec.trials.get(self.budget_name, self.budget.trials)
        return self.budget.trials if self.spec.trials is None else self.spec.trials

    def _check_score_names(self) -> None:
        choices = [*BUILTIN_SCORES, *self.custom_scores]
        for key, name in (("search_by", self.spec.search_by), ("select_by", self.spec.select_by)):
            if name is not None and name not in choices:
                raise UnknownNameError(f"score in {key}:", name, choices)

    def _check_method_names(self) -> None:
        spec = self.spec
        choices = [name for paths in self.method_paths.values() for name in paths]
        used_names = [*spec.methods, *spec.on_features]
        for hypothesis in spec.hypotheses.values():
            for arm in hypothesis.get_arms().values():
                used_names += [name for name in (arm.method, arm.extend_by) if name]
        for name in used_names:
            if name not in choices:
                raise UnknownNameError("method", name, choices)
        for name in self.options.only:
            if name not in spec.hypotheses and name not in choices:
                raise UnknownNameError("hypothesis or method", name, [*spec.hypotheses, *choices])

    def _check_setting_names(self) -> None:
        """Check every config source, including those of unused budgets and families."""
        spec = self.spec
        methods = [
            (name, load_method_class(path))
            for paths in self.method_paths.values()
            for name, path in paths.items()
        ]
        sources = [spec, self._overrides, *spec.families.values()]
        sources += [source for families in spec.budgets.values() for source in families.values()]
        sources += [source for task in spec.tasks.values() for source in task.budgets.values()]
        for source in sources:
            check_setting_names(source, methods)


@contextmanager
def load_study(options: RunOptions) -> Iterator[LoadedStudy]:
    """Load the study that `options` names.

    Inside the context, user modules can be imported from the study's directory and the working directory.

    Raises:
        BadInput: If the study is invalid, or if it or `options` has an unknown name.
    """
    path = find_study(options.study)
    with extend_import_path(path.absolute().parent, Path.cwd()):
        yield LoadedStudy(path, options)


def _load_budget(spec: Study, budget_name: str) -> Budget:
    """Return the budget `budget_name`, after checking every budget name in `spec`."""
    budgets = read_budgets()
    used_names = [budget_name, *spec.budgets]
    if isinstance(spec.trials, dict):
        used_names += spec.trials
    used_names += [name for task in spec.tasks.values() for name in task.budgets]
    for name in used_names:
        if name not in budgets:
            raise UnknownNameError("budget", name, budgets)
    return budgets[budget_name]


def _load_method_paths(spec: Study) -> dict[str, dict[str, str]]:
    for path in spec.define.values():
        load_object(path, "method")  # Reports an import failure as BadInput.
    method_paths = {task_type: dict(builtin_paths) for task_type, builtin_paths in METHODS.items()}
    for task_type, paths in method_paths.items():
        for name, path in spec.define.items():
            if task_type in load_method_class(path).problems:
                paths[name] = path
    return method_paths


def _check_cross(spec: Study) -> None:
    varied_settings = {
        name: hypothesis.vary for name, hypothesis in spec.hypotheses.items() if hypothesis.vary
    }
    for name in spec.cross:
        if name not in varied_settings:
            raise UnknownNameError("hypothesis with `vary` in cross:", name, varied_settings)
    crossed_settings = [varied_settings[name] for name in spec.cross]
    methods = {setting.rpartition(".")[0] for setting in crossed_settings}
    if len(set(crossed_settings)) < len(crossed_settings) or len(methods) > 1:
        raise BadInput(f"cross takes different settings of one method, not {', '.join(crossed_settings)}")
