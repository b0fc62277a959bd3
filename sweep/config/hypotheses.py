"""Selects the methods and hypotheses that apply to one task, and resolves their defaults."""

from collections.abc import Collection

from analysis.run_store.job_records import Settings
from analysis.run_store.manifest import ArmInfo, ComparisonInfo, HypothesisInfo
from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.metric_specs import METRIC_SPECS
from search_spaces.schema import Arm, Hypothesis, Study
from search_spaces.task_types import TASK_TYPE_SPECS
from sweep.config.factorial import count_design_points
from sweep.config.settings import COMMAND_LINE_SOURCE, validate_method_settings
from sweep.config.tasks import TaskConfig
from trainables.task import PIXELS

BASELINE = "source-only"
MAX_DESIGN_POINTS = 200


def select_methods(study: Study, only: list[str], config: TaskConfig) -> list[str]:
    """Return the methods that `--only`, or else the study, lists and that support the task."""
    if only:
        return [name for name in only if name not in study.hypotheses and name in config.method_paths]
    data_settings = config.data_settings
    has_frozen_backbone = data_settings.backbone and data_settings.frozen
    listed = study.on_features if has_frozen_backbone and study.on_features else study.methods
    supported = [name for name in listed if name in config.method_paths]
    if config.has_gpu:
        return supported
    # On a CPU, training a backbone takes hours per job.
    return [name for name in supported if PIXELS not in config.get_method_class(name).inputs]


def resolve_hypotheses(study: Study, only: list[str], config: TaskConfig) -> list[HypothesisInfo]:
    """Return a comparison of each selected method with the baseline, then the study's applicable hypotheses.

    Raises:
        BadInput: If a hypothesis has an unknown metric or an invalid setting, or `cross` needs too many jobs.
    """
    generated = {
        method: _build_baseline_hypothesis(method)
        for method in select_methods(study, only, config)
        if method != BASELINE and config.get_method_class(method).predicts
    }
    declared = {
        name: hypothesis
        for name, hypothesis in study.hypotheses.items()
        if (not only or name in only) and _is_applicable(hypothesis, config)
    }
    hypotheses = []
    for name, hypothesis in (generated | declared).items():
        info = _equalize_steps(_resolve_hypothesis(name, hypothesis, config), config)
        factors = _resolve_factors(name, study, config) if name in study.cross else {}
        hypotheses.append(info.model_copy(update={"factors": factors, "is_generated": name not in declared}))
    return hypotheses


def remove_arms(hypothesis: HypothesisInfo, arm_names: Collection[str]) -> HypothesisInfo:
    """Return `hypothesis` without those arms, their comparisons, and any arm that is then not compared."""
    comparisons = [
        comparison
        for comparison in hypothesis.comparisons
        if comparison.arm not in arm_names and comparison.baseline not in arm_names
    ]
    return _replace_comparisons(hypothesis, hypothesis.arms, comparisons)


def _replace_comparisons(
    hypothesis: HypothesisInfo, arms: dict[str, ArmInfo], comparisons: list[ComparisonInfo]
) -> HypothesisInfo:
    compared_names = {name for comparison in comparisons for name in (comparison.arm, comparison.baseline)}
    compared_arms = {name: arm for name, arm in arms.items() if name in compared_names}
    return hypothesis.model_copy(update={"arms": compared_arms, "comparisons": comparisons})


def _build_baseline_hypothesis(method: str) -> Hypothesis:
    arms = {name: Arm(method=name) for name in (BASELINE, method)}
    return Hypothesis(claim=f"{method} beats training on the source alone.", arms=arms)


def _is_applicable(hypothesis: Hypothesis, config: TaskConfig) -> bool:
    if hypothesis.kind and hypothesis.kind not in TASK_TYPE_SPECS[config.task_type].compatible_types:
        return False
    if hypothesis.targets and not any(substring in config.target.name for substring in hypothesis.targets):
        return False
    return all(arm.method in config.method_paths for arm in hypothesis.get_arms().values())


def _resolve_hypothesis(name: str, hypothesis: Hypothesis, config: TaskConfig) -> HypothesisInfo:
    arms = hypothesis.get_arms()
    # Resolved outside the `try`, so that an invalid method setting is not attributed to this hypothesis.
    for method in config.list_phases(*(arm.method for arm in arms.values())):
        config.resolve_settings(method)
    try:
        return HypothesisInfo(
            name=name,
            task=config.name,
            claim=hypothesis.claim,
            paper=hypothesis.paper,
            margins=_resolve_margins(hypothesis, config.task_type),
            arms={arm_name: _resolve_arm(arm, config) for arm_name, arm in arms.items()},
            comparisons=_resolve_comparisons(hypothesis, config.target.name),
        )
    except BadInput as error:
        raise BadInput(f"hypotheses.{name}: {error}") from error


def _resolve_arm(arm: Arm, config: TaskConfig) -> ArmInfo:
    phases = config.list_phases(arm.method)
    overrides: dict[str, Settings] = {}
    for key, value in arm.settings.items():
        prefix, _, setting = key.rpartition(".")
        phase = prefix or arm.method
        if phase not in phases:
            raise UnknownNameError(f"method before {arm.method}:", phase, phases)
        overrides.setdefault(phase, {})[setting] = value
    for phase, values in overrides.items():
        all_values = config.resolve_settings(phase).values | values
        validated = validate_method_settings(phase, config.get_method_class(phase), all_values)
        overrides[phase] = {setting: validated[setting] for setting in values}
    if arm.extend_by:
        values = overrides.setdefault(arm.method, {})
        values["steps"] = values.get("steps", _get_steps(arm.method, config)) + _get_steps(
            arm.extend_by, config
        )
    return ArmInfo(method=arm.method, settings=overrides)


def _resolve_margins(hypothesis: Hypothesis, task_type: str) -> dict[str, float]:
    spec = TASK_TYPE_SPECS[task_type]
    all_target_metrics = {metric for other in TASK_TYPE_SPECS.values() for metric in other.target_metrics}
    choices = [name for name in METRIC_SPECS if name in spec.target_metrics or name not in all_target_metrics]
    metrics = hypothesis.metrics or spec.default_metrics
    for metric in metrics:
        if metric not in choices:
            raise UnknownNameError(f"metric for {task_type}:", metric, choices)
    for metric in hypothesis.margins:
        if metric not in metrics:
            raise UnknownNameError("metric in margins:", metric, metrics)
    return {metric: hypothesis.margins.get(metric, METRIC_SPECS[metric].margin) for metric in metrics}


def _resolve_comparisons(hypothesis: Hypothesis, target_name: str) -> list[ComparisonInfo]:
    comparisons = []
    for comparison in hypothesis.get_comparisons():
        finding = comparison.paper_says or hypothesis.paper_says
        if isinstance(finding, dict):
            matches = (text for substring, text in finding.items() if substring in target_name)
            finding = next(matches, finding.get("default", ""))
        comparisons.append(
            ComparisonInfo(arm=comparison.arm, baseline=comparison.baseline, paper_says=finding)
        )
    return comparisons


def _equalize_steps(hypothesis: HypothesisInfo, config: TaskConfig) -> HypothesisInfo:
    """Give both arms of each comparison the same total steps, counting earlier phases.

    One arm is replaced by a copy with a different step count: the baseline if it trains from scratch, and
    otherwise the arm with fewer steps.
    """
    arms = dict(hypothesis.arms)
    comparisons = []
    for comparison in hypothesis.comparisons:
        baseline, candidate = arms[comparison.baseline], arms[comparison.arm]
        baseline_steps, candidate_steps = (
            _count_total_steps(baseline, config),
            _count_total_steps(candidate, config),
        )
        is_adjustable = _can_adjust_steps(baseline, config) and _can_adjust_steps(candidate, config)
        if baseline_steps == candidate_steps or not is_adjustable:
            comparisons.append(comparison)
            continue
        if baseline_steps < candidate_steps or not config.get_method_class(baseline.method).starts_from:
            side, name, total_steps = "baseline", comparison.baseline, candidate_steps
        else:
            side, name, total_steps = "arm", comparison.arm, baseline_steps
        copy_name = f"{name}, {total_steps:,} steps"
        arms[copy_name] = _copy_arm_with_steps(name, arms[name], total_steps, config)
        comparisons.append(comparison.model_copy(update={side: copy_name}))
    return _replace_comparisons(hypothesis, arms, comparisons)


def _can_adjust_steps(arm: ArmInfo, config: TaskConfig) -> bool:
    method_class = config.get_method_class(arm.method)
    has_fixed_steps = any(
        "steps" in values for values in (*arm.settings.values(), method_class.fixed_settings)
    )
    return method_class.predicts and not has_fixed_steps


def _copy_arm_with_steps(name: str, arm: ArmInfo, total_steps: int, config: TaskConfig) -> ArmInfo:
    parent_steps = _count_total_steps(arm, config) - _get_steps(arm.method, config)
    overrides = arm.settings.get(arm.method, {}) | {"steps": total_steps - parent_steps}
    return ArmInfo(method=arm.method, settings=arm.settings | {arm.method: overrides}, original_arm=name)


def _count_total_steps(arm: ArmInfo, config: TaskConfig) -> int:
    return sum(_get_steps(phase, config) for phase in config.list_phases(arm.method))


def _get_steps(method: str, config: TaskConfig) -> int:
    return config.resolve_settings(method).values["steps"]


def _resolve_factors(name: str, study: Study, config: TaskConfig) -> dict[str, list[object]]:
    """Return the levels of each setting that the hypothesis `name` is crossed with, including its own.

    `--only` does not change the factors, and hence not the meaning of an effect. A factor that `--set` fixes
    is dropped. The result is empty if only one factor remains.
    """
    factors = {}
    for crossed_name in study.cross:
        hypothesis = study.hypotheses[crossed_name]
        method, _, setting = str(hypothesis.vary).rpartition(".")
        is_fixed = config.resolve_settings(method).value_sources.get(setting) == COMMAND_LINE_SOURCE
        if crossed_name == name or not is_fixed:
            arms = _resolve_hypothesis(crossed_name, hypothesis, config).arms.values()
            factors[setting] = [arm.settings[method][setting] for arm in arms]
    point_count = count_design_points(factors)
    if point_count > MAX_DESIGN_POINTS:
        raise BadInput(
            f"cross needs {point_count:,} jobs for each seed, and the limit is {MAX_DESIGN_POINTS}; "
            "cross fewer hypotheses, or give them the same number of levels"
        )
    return factors if len(factors) > 1 else {}
