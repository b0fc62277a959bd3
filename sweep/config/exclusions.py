"""Excludes the methods and arms that are not applicable to a task's data or network."""

from analysis.run_store.manifest import ArmInfo, HypothesisInfo
from search_spaces.errors import BadInput
from sweep.config.hypotheses import BASELINE, remove_arms
from sweep.config.methods import find_exclusion_reason, select_worker_task
from sweep.config.tasks import TaskConfig
from trainables.datasets.preparation import DomainPair


def exclude_inapplicable(
    config: TaskConfig, pair: DomainPair, methods: list[str], hypotheses: list[HypothesisInfo]
) -> tuple[list[str], list[HypothesisInfo], dict[str, str]]:
    """Remove what is not applicable from the requested `methods` and `hypotheses`.

    Returns:
        Every method to train, including the baseline and earlier phases; the hypotheses that still have a
        comparison; and the reason for each excluded method or arm.

    Raises:
        BadInput: If the baseline is not applicable, or a network cannot be built.
    """

    def find_reason(arm: ArmInfo) -> str | None:
        return find_exclusion_reason(config, arm, select_worker_task(config, arm.method, pair))

    reasons = {}
    for method in _list_required_methods(config, methods, hypotheses):
        if reason := find_reason(ArmInfo(method=method)):
            reasons[method] = reason
    if BASELINE in reasons:
        raise BadInput(f"{BASELINE} cannot be used on {config.name}: {reasons[BASELINE]}")

    remaining_hypotheses = []
    for hypothesis in hypotheses:
        excluded_arms = set()
        for name, arm in hypothesis.arms.items():
            if arm.method in reasons:
                excluded_arms.add(name)
            elif arm.settings and (reason := find_reason(arm)):
                excluded_arms.add(name)
                reasons[f"the arm {name} of {hypothesis.name}"] = reason
        remaining = remove_arms(hypothesis, excluded_arms)
        if remaining.comparisons:
            remaining_hypotheses.append(remaining)

    remaining_methods = [method for method in methods if method not in reasons]
    return (
        _list_required_methods(config, remaining_methods, remaining_hypotheses),
        remaining_hypotheses,
        reasons,
    )


def _list_required_methods(
    config: TaskConfig, methods: list[str], hypotheses: list[HypothesisInfo]
) -> list[str]:
    arm_methods = [arm.method for hypothesis in hypotheses for arm in hypothesis.arms.values()]
    return config.list_phases(BASELINE, *methods, *arm_methods)
