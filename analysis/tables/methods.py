"""The tables of each method's metrics: `methods`, `published` and `domains`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.intervals import ALPHA, Interval
from analysis.evaluation.loader import DOMAIN_VARIANT_PREFIX, VALIDATION_PREFIX, TaskEvaluator, TaskEvaluators
from analysis.hypothesis_testing.families import ArmKey, get_arm_key
from analysis.hypothesis_testing.loader import HypothesisTest
from analysis.hypothesis_testing.sequential_test import TestResult, Verdict
from analysis.model_selection.ensemble import EnsembleModel
from analysis.model_selection.recommendation import Recommendation
from analysis.run_store.manifest import Manifest
from analysis.run_store.run_directory import RunDirectory
from analysis.tables.jobs import count_total_steps, get_lineage
from analysis.tables.metric_values import MetricValues, measure_jobs, measure_model
from search_spaces.metric_specs import ESTIMATED_PEARSON, METRIC_SPECS

SOURCE_ONLY = "source-only"
CONSTANT = "constant"
METHODS_COLUMNS = (
    *("task", "method", "metric", "mean", "ci_low", "ci_high", "seeds", "selected_by", "recommended", "rank"),
    *("test_low", "test_high", "gain", "gain_low", "gain_high", "score", "diverged", "collapsed"),
    *("steps", "seconds", "gain_over", "baseline_steps", "gain_seeds", "verdict"),
)
PUBLISHED_COLUMNS = ["table", "method", "metric", "paper", "task", "ours", "ci_low", "ci_high", "steps"]
DOMAINS_COLUMNS = ("task", "method", "domain", "accuracy", "ci_low", "ci_high", "steps")
OPPOSITE_VERDICTS: dict[Verdict, Verdict] = {"supported": "refuted", "refuted": "supported"}

_TestResults = dict[tuple[ArmKey | None, ArmKey | None], dict[str, TestResult]]
"""By arm and baseline, then by metric."""


@dataclass(frozen=True, eq=False)
class _Model:
    """A method, a variant of one, an ensemble or the constant predictor. It has one row per metric."""

    name: str
    keys: Sequence[str] = ()
    variant: str = ""
    ensemble: EnsembleModel | None = None
    arm_key: ArmKey | None = None
    """Identifies it among the arms of the hypotheses."""
    seed_count: int = 0
    selected_by: str = "none"
    is_recommended: bool = False
    score: float = np.nan
    diverged_count: int = 0
    collapsed_count: int = 0
    steps: float = 0
    seconds: float = 0

    @property
    def is_baseline(self) -> bool:
        return self.arm_key is not None and self.arm_key.method == SOURCE_ONLY

    def has_metric(self, metric: str) -> bool:
        """Variants have only the test metrics, and ensembles have no metric on the validation split."""
        if METRIC_SPECS[metric].formula:
            return True
        return not self.variant and not (self.ensemble and metric.startswith(VALIDATION_PREFIX))

    def measure(self, evaluator: TaskEvaluator, metric: str) -> MetricValues:
        if self.ensemble or self.name == CONSTANT:
            return measure_model(evaluator, metric, self.ensemble)
        return measure_jobs(evaluator, metric, self.keys, self.variant)


def build_methods_table(
    evaluators: TaskEvaluators, recommendations: Mapping[str, Recommendation], tests: Sequence[HypothesisTest]
) -> pd.DataFrame:
    """Return one row per task, model and metric."""
    rows: list[dict[str, Any]] = []
    for task, evaluator in evaluators.items():
        task_tests = [test for test in tests if test.hypothesis.task == task]
        models = list(_iterate_models(evaluator, recommendations[task], task_tests))
        test_results = _index_test_results(task_tests)
        for metric in _list_metrics(evaluator):
            rows += _build_metric_rows(evaluator, metric, models, test_results)
    frame = pd.DataFrame(rows, columns=METHODS_COLUMNS)
    signed_means = frame["mean"] * frame["metric"].map(lambda metric: METRIC_SPECS[metric].sign)
    frame["rank"] = signed_means.groupby([frame["task"], frame["metric"]]).rank(method="min", ascending=False)
    return frame.astype({"rank": "Int64", "gain_seeds": "Int64"})


def build_published_table(manifest: Manifest, methods_table: pd.DataFrame) -> pd.DataFrame:
    """Join each published result that the study cites with the matching rows of `methods_table`."""
    join_columns = ["kind", "method", "metric"]
    published = pd.DataFrame(manifest.published, columns=["table", *join_columns, "value", "target"])
    task_types = {name: task.task_type for name, task in manifest.tasks.items()}
    measured = methods_table.assign(kind=methods_table["task"].map(task_types))
    joined = published.astype(dict.fromkeys(join_columns, str)).merge(measured, on=join_columns)
    # A published result's `target` is a substring of the targets that it applies to. An empty one matches all.
    joined = joined.loc[[row.target in manifest.tasks[row.task].target for row in joined.itertuples()]]
    # If some results name a task's target, the tasks with the same source get none that names no target.
    names_target = joined["target"].ne("")
    sources = joined["task"].map(lambda task: manifest.tasks[task].source)
    joined = joined[names_target | ~sources.isin(sources[names_target])]
    return joined.rename(columns={"value": "paper", "mean": "ours"})[PUBLISHED_COLUMNS]


def build_domains_table(evaluators: TaskEvaluators) -> pd.DataFrame:
    """Return each method's accuracy on each additional test domain."""
    rows = []
    for task, evaluator in evaluators.items():
        for method, planned_keys in evaluator.method_keys.items():
            keys = evaluator.get_scored_keys(planned_keys)
            for variant in evaluator.list_variants(keys):
                if variant.startswith(DOMAIN_VARIANT_PREFIX):
                    domain = variant.removeprefix(DOMAIN_VARIANT_PREFIX)
                    interval = measure_jobs(evaluator, "accuracy", keys, variant).compute_interval()
                    steps = count_total_steps(evaluator.run.plan, keys[0])
                    rows.append((task, method, domain, *interval, steps))
    return pd.DataFrame(rows, columns=DOMAINS_COLUMNS)


def _list_metrics(evaluator: TaskEvaluator) -> list[str]:
    """Return the task type's metrics, and the validation metrics that the task's published results use."""
    task_type = evaluator.task_type
    published_metrics = {
        result["metric"]
        for result in evaluator.run.manifest.published
        if result["kind"] in task_type.compatible_types and result["target"] in evaluator.info.target
    }
    metrics = list(task_type.target_metrics)
    validation_metrics = [VALIDATION_PREFIX + metric for metric in task_type.target_metrics]
    metrics += [metric for metric in validation_metrics if metric in published_metrics]
    if "motion" in evaluator.info.validators:
        metrics.append(ESTIMATED_PEARSON)
    return [*metrics, task_type.source_metric]


def _build_metric_rows(
    evaluator: TaskEvaluator, metric: str, all_models: Sequence[_Model], test_results: _TestResults
) -> Iterator[dict[str, Any]]:
    models = [model for model in all_models if model.has_metric(metric)]
    values_by_name = {model.name: model.measure(evaluator, metric) for model in models}
    gain_alpha = ALPHA / sum(not model.is_baseline for model in models)  # Bonferroni's correction.
    for model in models:
        values = values_by_name[model.name]
        interval, test_interval = values.compute_interval(), values.compute_test_interval()
        baseline = _select_baseline(model, models, test_results)
        gain = values.compute_gain(values_by_name[baseline.name], gain_alpha)
        gain_seed_count = baseline.seed_count
        result = test_results.get((model.arm_key, baseline.arm_key), {}).get(metric)
        if result and np.isfinite(result.effect.mean):
            # A tested gain repeats its row of the verdicts table, so that the two tables cannot disagree.
            gain, gain_seed_count = result.effect, result.seed_count
        elif result or model is baseline:
            gain = Interval(gain.mean)
        yield {
            "task": evaluator.task,
            "method": model.name,
            "metric": metric,
            "mean": interval.mean,
            "ci_low": interval.low,
            "ci_high": interval.high,
            "seeds": model.seed_count,
            "selected_by": model.selected_by,
            "recommended": model.is_recommended,
            "test_low": test_interval.low,
            "test_high": test_interval.high,
            "gain": gain.mean,
            "gain_low": gain.low,
            "gain_high": gain.high,
            "score": model.score,
            "diverged": model.diverged_count,
            "collapsed": model.collapsed_count,
            "steps": model.steps,
            "seconds": model.seconds,
            "gain_over": baseline.name,
            "baseline_steps": baseline.steps,
            "gain_seeds": gain_seed_count,
            "verdict": result.verdict if result else "",
        }


def _index_test_results(tests: Sequence[HypothesisTest]) -> _TestResults:
    """Index each result in both directions. A tested direction takes precedence over a mirrored one."""
    results: _TestResults = {}
    for test in tests:
        for (_, metric, key), (_, _, result) in zip(test.list_rows(), test.list_results(), strict=True):
            mean, low, high = result.effect
            mirrored = result._replace(
                verdict=OPPOSITE_VERDICTS.get(result.verdict, result.verdict),
                effect=Interval(-mean, -high, -low),
            )
            results.setdefault((key.arm, key.baseline), {})[metric] = result
            results.setdefault((key.baseline, key.arm), {}).setdefault(metric, mirrored)
    return results


def _select_baseline(model: _Model, models: Sequence[_Model], test_results: _TestResults) -> _Model:
    """Return the source-only model that `model` is tested against, or else the one with the closest steps."""
    if model.is_baseline:
        return model

    def get_sort_key(baseline: _Model) -> tuple[bool, float]:
        is_untested = (model.arm_key, baseline.arm_key) not in test_results
        return is_untested, np.nan_to_num(abs(baseline.steps - model.steps), nan=np.inf)

    return min((candidate for candidate in models if candidate.is_baseline), key=get_sort_key)


def _iterate_models(
    evaluator: TaskEvaluator, recommendation: Recommendation, tests: Sequence[HypothesisTest]
) -> Iterator[_Model]:
    yield _Model(CONSTANT)
    for method, planned_keys in evaluator.method_keys.items():
        if not evaluator.info.methods[method].predicts:
            continue
        model = _summarize_seeds(evaluator, method, planned_keys)
        yield replace(
            model,
            arm_key=ArmKey(method),
            is_recommended=method == recommendation.model_name,
            score=recommendation.method_scores.get(method, np.nan),
        )
        for variant in evaluator.list_variants(model.keys):
            if not variant.startswith(DOMAIN_VARIANT_PREFIX):
                yield replace(model, name=f"{method} ({variant})", variant=variant)
        yield from _list_step_matched_models(evaluator, method, tests)
    for ensemble in recommendation.ensembles:
        steps, seconds = np.sum([_compute_cost(evaluator.run, key) for key in ensemble.keys], axis=0)
        rule_name = recommendation.rule_name if ensemble.is_semi_supervised else evaluator.info.recommend_by
        yield _Model(
            ensemble.name,
            ensemble=ensemble,
            seed_count=evaluator.run.manifest.seed_count,
            selected_by=rule_name,
            is_recommended=ensemble.name == recommendation.model_name,
            steps=steps,
            seconds=seconds,
        )


def _list_step_matched_models(
    evaluator: TaskEvaluator, method: str, tests: Sequence[HypothesisTest]
) -> list[_Model]:
    """Return the planned arms that differ from `method` only in their steps, with the first seeds only."""
    manifest = evaluator.run.manifest
    keys_by_arm = {}
    for test in tests:
        for arm_name, arm in test.hypothesis.arms.items():
            arm_key = get_arm_key(manifest, test.hypothesis, arm)
            seeds = test.arms[arm_name][: manifest.seed_count]
            if seeds and arm_key.method == method and arm_key.steps and not arm_key.settings:
                keys_by_arm[arm_key] = [keys[0] for keys in seeds]
    # Arms that lengthen different phases may have the same total, and so the same name. The last one is kept.
    models_by_name = {}
    for arm_key, keys in keys_by_arm.items():
        name = f"{method}, {count_total_steps(evaluator.run.plan, keys[0]):,} steps"
        models_by_name[name] = replace(_summarize_seeds(evaluator, method, keys), name=name, arm_key=arm_key)
    return list(models_by_name.values())


def _summarize_seeds(evaluator: TaskEvaluator, method: str, planned_keys: Sequence[str]) -> _Model:
    """Return the model that consists of the scored jobs among `planned_keys`."""
    run, keys = evaluator.run, evaluator.get_scored_keys(planned_keys)
    is_searched = any(
        search.task == evaluator.task and search.method == method for search in run.plan.searches
    )
    steps, seconds = np.mean([_compute_cost(run, key) for key in keys], axis=0) if keys else (np.nan, np.nan)
    return _Model(
        method,
        keys,
        seed_count=len(keys),
        selected_by=evaluator.info.methods[method].objective if is_searched else "none",
        diverged_count=evaluator.count_jobs(keys, "diverged"),
        collapsed_count=evaluator.count_jobs(keys, "collapsed"),
        steps=steps,
        seconds=seconds,
    )


def _compute_cost(run: RunDirectory, key: str) -> tuple[float, float]:
    """Return a job's trained steps and seconds, including those of its earlier phases."""
    records = [run.records[phase] for phase in sorted(get_lineage(run.plan, key)) if phase in run.records]
    return sum(record.steps for record in records), sum(record.seconds for record in records)
