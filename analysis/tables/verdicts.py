"""The `verdicts` table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from analysis.hypothesis_testing.loader import HypothesisTest
from analysis.run_store.manifest import HypothesisInfo
from analysis.tables.jobs import count_total_steps
from analysis.tables.searches import get_finished_searches, get_winning_settings

COLUMNS = (
    *("hypothesis", "task", "arm", "baseline", "metric", "effect", "ci_low", "ci_high", "p_value", "seeds"),
    *("diverged", "verdict", "paper_says", "collapsed", "arm_mean", "baseline_mean", "margin", "level"),
    *("seeds_needed", "search_chose", "exploratory", "arm_steps", "baseline_steps"),
    *("arm_diverged", "baseline_diverged", "arm_collapsed", "baseline_collapsed", "averaged_over"),
    *("test_units", "test_limited"),
)
DTYPES = {"seeds_needed": "Int64", "test_units": "Int64", "test_limited": bool}


def build_verdicts_table(tests: Sequence[HypothesisTest]) -> pd.DataFrame:
    """Return one row per comparison and metric of `tests`."""
    rows = [row for test in tests for row in _build_rows(test)]
    return pd.DataFrame(rows, columns=COLUMNS).astype(DTYPES)


def get_marginalized_settings(hypothesis: HypothesisInfo) -> list[str]:
    """Return the other factors of the hypothesis's factorial design, over which its effects are averaged."""
    varied_settings = {
        name for arm in hypothesis.arms.values() for overrides in arm.settings.values() for name in overrides
    }
    return [name for name in hypothesis.factors if name not in varied_settings]


def _build_rows(test: HypothesisTest) -> Iterator[dict[str, Any]]:
    hypothesis = test.hypothesis
    favored_arm = _find_arm_selected_by_searches(test)
    for comparison, metric, result in test.list_results():
        arms = {"arm": comparison.arm, "baseline": comparison.baseline}
        seed_count = result.seed_count or None  # An untested comparison shows all seeds that have a result.
        sample = test.evaluator.get_sample(metric)
        row: dict[str, Any] = {
            "hypothesis": hypothesis.name,
            "task": hypothesis.task,
            "metric": metric,
            "effect": result.effect.mean,
            "ci_low": result.effect.low,
            "ci_high": result.effect.high,
            "p_value": result.p_value,
            "seeds": min(len(test.get_scored_seeds(arm)[:seed_count]) for arm in arms.values()),
            "verdict": result.verdict,
            "paper_says": comparison.paper_says,
            "margin": test.get_margin(metric),
            "level": result.level,
            "seeds_needed": result.seeds_needed,
            "search_chose": favored_arm,
            "exploratory": test.run.manifest.is_exploratory,
            "averaged_over": ", ".join(get_marginalized_settings(hypothesis)),
            "test_units": len(sample.unit_sizes) if sample else None,
            "test_limited": result.test_limited,
        }
        for role, arm in arms.items():
            values = test.get_metric_values(arm, metric)[:seed_count]
            row[role] = hypothesis.get_display_name(arm)
            row[f"{role}_mean"] = values.mean() if len(values) else np.nan
            row[f"{role}_steps"] = _count_arm_steps(test, arm)
            row[f"{role}_diverged"] = test.count_jobs(arm, seed_count, "diverged")
            row[f"{role}_collapsed"] = test.count_jobs(arm, seed_count, "collapsed")
        row["diverged"] = row["arm_diverged"] + row["baseline_diverged"]
        row["collapsed"] = row["arm_collapsed"] + row["baseline_collapsed"]
        yield row


def _count_arm_steps(test: HypothesisTest, arm_name: str) -> int:
    """Return the total steps of an arm's jobs. For an arm without planned jobs, those that it would have."""
    if seeds := test.arms[arm_name]:
        return count_total_steps(test.run.plan, seeds[0][0])
    arm, methods = test.hypothesis.arms[arm_name], test.evaluator.info.methods

    def find_phases(method: str) -> set[str]:
        return {method}.union(*(find_phases(parent) for parent in methods[method].parents))

    return sum(
        (methods[phase].settings | arm.settings.get(phase, {}))["steps"] for phase in find_phases(arm.method)
    )


def _find_arm_selected_by_searches(test: HypothesisTest) -> str:
    """Return the arm whose settings won most seeds' searches, or "". Tuning has favored that arm."""
    winners_by_method = {
        method: get_winning_settings(test.run, searches)
        for method, searches in get_finished_searches(test.evaluator).items()
    }

    def won_most_searches(method: str, name: str, value: Any) -> bool:
        if method not in winners_by_method or name not in test.evaluator.info.methods[method].space:
            return False
        winners = winners_by_method[method]
        return sum(settings[name] == value for settings in winners) > len(winners) / 2

    for arm_name, arm in test.hypothesis.arms.items():
        is_selected = [
            won_most_searches(method, name, value)
            for method, overrides in arm.settings.items()
            for name, value in overrides.items()
        ]
        if is_selected and all(is_selected):
            return test.hypothesis.get_display_name(arm_name)
    return ""
