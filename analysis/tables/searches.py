"""The tables of the hyperparameter searches: `searches` and `winners`."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optuna
import pandas as pd

from analysis.evaluation.loader import TaskEvaluator, TaskEvaluators
from analysis.model_selection.loader import SearchObjective, load_search_objective
from analysis.model_selection.objectives import WORST_SCORE
from analysis.run_store.job_records import Search, Settings
from analysis.run_store.run_directory import RunDirectory
from search_spaces.distributions import create_frozen_trial

SEARCHES_COLUMNS = (
    *("task", "method", "seed", "trial", "key", "settings"),
    *("status", "steps", "rule", "score", "won"),
)
WINNERS_COLUMNS = (
    *("task", "method", "setting", "paper", "winner"),
    *("lowest", "highest", "importance", "seed", "trial"),
)
MIN_TRIALS_FOR_IMPORTANCE = 6
IMPORTANCE_TOP_QUANTILE = 0.3


def get_finished_searches(evaluator: TaskEvaluator) -> dict[str, list[Search]]:
    """Return the task's searches that have a winner, by method."""
    searches = defaultdict(list)
    for search in evaluator.run.plan.searches:
        if search.task == evaluator.task and search.winner is not None:
            searches[search.method].append(search)
    return dict(searches)


def get_winning_key(search: Search) -> str:
    """Return the job key of the best trial of a finished search."""
    assert search.winner is not None, f"search {search.id} has not finished"
    return search.trials[search.winner]


def get_winning_settings(run: RunDirectory, searches: Sequence[Search]) -> list[Settings]:
    """Return the settings of the best trial of each finished search."""
    return [run.plan.jobs[get_winning_key(search)].settings for search in searches]


def build_searches_table(evaluators: TaskEvaluators) -> pd.DataFrame:
    """Return one row per trial of a finished search."""
    rows = [
        row
        for evaluator in evaluators.values()
        for searches in get_finished_searches(evaluator).values()
        for search in searches
        for row in _build_trial_rows(evaluator, search)
    ]
    return pd.DataFrame(rows, columns=SEARCHES_COLUMNS)


def build_winners_table(evaluators: TaskEvaluators) -> pd.DataFrame:
    """Return one row per searched setting.

    A method's `winner` values all come from one trial: the highest-scoring of its seeds' winners.
    """
    rows = [
        row
        for evaluator in evaluators.values()
        for method, searches in get_finished_searches(evaluator).items()
        for row in _build_winner_rows(evaluator, method, searches)
    ]
    return pd.DataFrame(rows, columns=WINNERS_COLUMNS, dtype=object).astype({"importance": float})


def _build_trial_rows(evaluator: TaskEvaluator, search: Search) -> Iterator[dict[str, Any]]:
    run = evaluator.run
    objective = load_search_objective(evaluator, search.method)
    space = evaluator.info.methods[search.method].space
    for trial_index, key in enumerate(search.trials):
        yield {
            "task": evaluator.task,
            "method": search.method,
            "seed": search.seed,
            "trial": trial_index,
            "key": key,
            "settings": json.dumps({name: run.plan.jobs[key].settings[name] for name in space}),
            "status": run.get_status(key),
            "steps": run.records[key].steps if key in run.records else 0,
            "rule": objective.name,
            "score": objective.load_latest_score(key),
            "won": trial_index == search.winner,
        }


def _build_winner_rows(
    evaluator: TaskEvaluator, method: str, searches: Sequence[Search]
) -> Iterator[dict[str, Any]]:
    info = evaluator.info.methods[method]
    objective = load_search_objective(evaluator, method)
    importances = _compute_importances(objective, info.space, searches)
    winning_settings = get_winning_settings(evaluator.run, searches)
    best_index = objective.select_best_index([get_winning_key(search) for search in searches])
    for name, distribution in info.space.items():
        values = [settings[name] for settings in winning_settings]
        is_categorical = isinstance(distribution, list)
        yield {
            "task": evaluator.task,
            "method": method,
            "setting": name,
            "paper": info.defaults.get(name),
            "winner": values[best_index],
            "lowest": None if is_categorical else min(values),
            "highest": None if is_categorical else max(values),
            "importance": importances.get(name, np.nan),
            "seed": searches[best_index].seed,
            "trial": searches[best_index].winner,
        }


def _compute_importances(
    objective: SearchObjective, space: dict[str, Any], searches: Sequence[Search]
) -> dict[str, float]:
    """Return each setting's PED-ANOVA importance for the trials' ranks, or {} with too few trials."""
    jobs = objective.evaluator.run.plan.jobs
    trials = [
        create_frozen_trial(space, jobs[key].settings, value=rank)
        for search in searches
        for key, rank in _rank_trials(objective, search).items()
    ]
    if len(trials) < MIN_TRIALS_FOR_IMPORTANCE or len({trial.value for trial in trials}) < 2:
        return {}
    study = optuna.create_study(direction="maximize")
    study.add_trials(trial for trial in trials if len(trial.params) == len(space))
    with warnings.catch_warnings(action="ignore"):
        ped_anova = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=IMPORTANCE_TOP_QUANTILE)
        return optuna.importance.get_param_importances(study, evaluator=ped_anova)


def _rank_trials(objective: SearchObjective, search: Search) -> dict[str, int]:
    """Rank from 0 (worst): by having a valid score, then by evaluations reached, then by the last score."""
    sort_keys = {}
    for key in search.trials:
        if key in objective.evaluator.run.records:
            scores = objective.load_scores(key) or [WORST_SCORE]
            sort_keys[key] = (scores[-1] > WORST_SCORE, len(scores), scores[-1])
    ranks = {sort_key: rank for rank, sort_key in enumerate(sorted(set(sort_keys.values())))}
    return {key: ranks[sort_key] for key, sort_key in sort_keys.items()}
