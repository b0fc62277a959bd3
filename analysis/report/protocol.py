"""The paragraph on the experimental protocol that a paper must state, computed from the records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from analysis.evaluation.predictions import TARGET_LABELS
from analysis.report import captions
from analysis.results import Results
from analysis.run_store.manifest import TaskInfo
from search_spaces.distributions import STARTUP_TRIALS, count_observed_trials


def describe_protocol(runs: Sequence[Results]) -> str:
    """Describe how `runs` tuned, selected and evaluated their models, merging equal protocols."""
    tasks_by_protocol = defaultdict(list)
    for results in runs:
        for task in results.manifest.tasks:
            tasks_by_protocol[_describe_task(results, task)].append(task)
    sentences = [
        f"For {', '.join(dict.fromkeys(tasks))}: {protocol}" if len(tasks_by_protocol) > 1 else protocol
        for protocol, tasks in tasks_by_protocol.items()
    ]
    sentences += dict.fromkeys(map(captions.describe_interval_coverage, runs))
    sentences += dict.fromkeys(map(captions.describe_run, runs))
    return " ".join(sentences)


def _describe_task(results: Results, task: str) -> str:
    manifest, recommendation = results.manifest, results.recommendations[task]
    training = (
        f"Each method was then trained on {manifest.seed_count} fresh seeds, "
        "of which the last checkpoint counts."
    )
    selection = "No model was recommended."
    if recommendation.model_name:
        selection = f"The recommended model was chosen by the rule {recommendation.rule_name}."
    label_use = _describe_label_use(manifest.tasks[task])
    return " ".join([*_describe_tuning(results, task), training, selection, label_use])


def _describe_label_use(task: TaskInfo) -> str:
    if task.semi_supervised_method:
        return (
            f"The training labels of {task.semi_supervised_method} were used in that selection, "
            "and are excluded from evaluation."
        )
    if task.recommend_by == TARGET_LABELS:
        return "The labels of the target's validation split were used in these selections."
    return "Target labels served only to score the finished models."


def _describe_tuning(results: Results, task: str) -> Iterator[str]:
    run, methods = results.run, results.manifest.tasks[task].methods
    searches = [search for search in run.plan.searches if search.task == task]
    trial_counts = {search.method: len(search.trials) for search in searches}
    methods_by_design = defaultdict(list)
    for method, trial_count in trial_counts.items():
        methods_by_design[trial_count, methods[method].objective].append(method)
    scope = " for each seed" if run.manifest.search_per_seed else ""
    for (trial_count, objective), names in methods_by_design.items():
        criterion = f"the label-free score {objective}"
        if objective == TARGET_LABELS:
            criterion = "the target's validation labels"
        yield (
            f"The settings of {', '.join(names)} were chosen by {criterion}, "
            f"among {trial_count} trials{scope}: "
            f"{_describe_proposals(trial_count, run.manifest.parallel_trials)}."
        )

    trial_keys = {key for search in searches for key in search.trials}
    pruned_count = sum(run.get_status(key) == "stopped" for key in trial_keys)
    if pruned_count:
        yield f"ASHA stopped {pruned_count:,} of the {len(trial_keys):,} trials early."
    fixed_methods = [method for method in methods if method not in trial_counts]
    if fixed_methods:
        yield f"The settings of {', '.join(fixed_methods)} were fixed, with no search."


def _describe_proposals(trial_count: int, parallel_trials: int) -> str:
    tpe_count = sum(
        count_observed_trials(trial, parallel_trials) >= STARTUP_TRIALS for trial in range(trial_count)
    )
    random_count = trial_count - 1 - tpe_count
    if not tpe_count:
        return f"the initial settings, and {random_count} drawn at random"
    return f"the initial settings, {random_count} drawn at random, and {tpe_count} proposed by Optuna's TPE"
