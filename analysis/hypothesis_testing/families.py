"""The families of tests that share an error rate: those of one hypothesis, and those against one baseline."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from analysis.run_store.manifest import ArmInfo, ComparisonInfo, HypothesisInfo, Manifest


class ArmKey(NamedTuple):
    """Identifies what an arm trains, regardless of its name. Arms with equal keys have the same jobs.

    Attributes:
        method: The method's name.
        settings: The settings other than `steps` that override the method's configured or searched values.
        steps: The overrides of `steps`.
    """

    method: str
    settings: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()


class ComparisonKey(NamedTuple):
    """Identifies a test across hypotheses. Equal keys compare the same jobs on the same metric and margin."""

    task: str
    metric: str
    margin: float
    arm: ArmKey
    baseline: ArmKey


def get_arm_key(manifest: Manifest, hypothesis: HypothesisInfo, arm: ArmInfo) -> ArmKey:
    """Return the key of one of the arms of `hypothesis`."""
    settings = [json.dumps(hypothesis.factors, sort_keys=True)] if hypothesis.factors else []
    steps: list[str] = []
    for method, overrides in arm.settings.items():
        info = manifest.tasks[hypothesis.task].methods[method]
        for name, value in overrides.items():
            is_searched = manifest.trials > 1 and name in info.space
            if not is_searched and value == info.settings.get(name):
                continue
            destination = steps if name == "steps" else settings
            destination.append(f"{method}.{name}={value!r}")
    return ArmKey(arm.method, tuple(sorted(settings)), tuple(sorted(steps)))


def get_comparison_key(
    manifest: Manifest, hypothesis: HypothesisInfo, comparison: ComparisonInfo, metric: str
) -> ComparisonKey:
    """Return the key of one of the comparisons of `hypothesis`, on `metric`."""
    return ComparisonKey(
        task=hypothesis.task,
        metric=metric,
        margin=hypothesis.margins[metric],
        arm=get_arm_key(manifest, hypothesis, hypothesis.arms[comparison.arm]),
        baseline=get_arm_key(manifest, hypothesis, hypothesis.arms[comparison.baseline]),
    )


def find_families(keys_by_hypothesis: Sequence[set[ComparisonKey]]) -> list[set[ComparisonKey]]:
    """Return the family of each hypothesis, followed by that of each baseline on a task and metric."""
    return [*keys_by_hypothesis, *_find_baseline_families(keys_by_hypothesis)]


def group_hypotheses(keys_by_hypothesis: Sequence[set[ComparisonKey]]) -> list[list[int]]:
    """Partition the indices of the hypotheses into the smallest groups that contain every family whole."""
    groups = [{index} for index in range(len(keys_by_hypothesis))]
    for family in _find_baseline_families(keys_by_hypothesis):
        members = {index for index, keys in enumerate(keys_by_hypothesis) if keys & family}
        merged = set().union(*(group for group in groups if group & members))
        groups = [group for group in groups if not group & members] + [merged]
    return [sorted(group) for group in groups]


def _find_baseline_families(keys_by_hypothesis: Sequence[set[ComparisonKey]]) -> list[set[ComparisonKey]]:
    families = defaultdict(set)
    for key in set().union(*keys_by_hypothesis):
        # A baseline that trains longer to match an arm's steps is still the same baseline.
        families[key.task, key.metric, key.baseline.method, key.baseline.settings].add(key)
    return list(families.values())
