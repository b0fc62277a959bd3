"""Measure the regret of label-free selection rules on the pools of steering models that rule_pool.py trained.

    python -m benchmarks.rules OUT

A rule is the mean of some scores, plus a weighted agreement with the pool. Regret is the loss in correlation,
in hundredths, against selecting with labels. Each pair of domains is also evaluated under the rule that is
best on the other pairs.
"""

import json
import sys
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.model_selection.objectives import WORST_SCORE
from analysis.model_selection.recommendation import COMBINED, compute_pool_agreement
from search_spaces.task_types import TASK_TYPE_SPECS
from sweep.engine.search import Pruner
from trainables.registry import MOTION_SCORE, get_score_names
from trainables.task_types import TASK_TYPES

AGREEMENT_WEIGHTS = (0, 0.1, 0.25, 0.5)
SUBSET_COUNT = 200
"""Regret is averaged over this many random halves of a pool, because one pool's best model is noisy."""


class Rule(NamedTuple):
    score_names: tuple[str, ...]
    agreement_weight: float = 0

    def __str__(self):
        scores = " + ".join(self.score_names)
        return f"{scores}, agreement {self.agreement_weight}" if self.agreement_weight else scores


class Pool:
    """The trained jobs of one pair of domains."""

    def __init__(self, path):
        content = json.loads(path.read_text())
        self.name, self.task_type, self.jobs = path.stem, content["task_type"], content["jobs"]
        self.methods = np.array([job["method"] for job in self.jobs])
        self.correlations = 100 * np.array([job["pearson"] for job in self.jobs])
        predictions = np.array([job["predictions"] for job in self.jobs])
        agreements = compute_pool_agreement(TASK_TYPE_SPECS[self.task_type], predictions, predictions)
        self.agreements = np.nan_to_num(agreements)
        self.final_rows = pd.DataFrame([job["curve"][-1] for job in self.jobs])
        self.has_motion = MOTION_SCORE in self.final_rows
        self.subset_masks = np.random.default_rng(0).random((SUBSET_COUNT, len(self.jobs))) < 0.5

    @property
    def source_only_regret(self):
        return self.correlations.max() - self.correlations[self.methods == "source-only"].max()

    def compute_regret(self, rule):
        """As in a run, searches select by the scores, and only the recommendation adds agreement."""
        scores = self.final_rows[list(rule.score_names)].mean(axis=1)
        scores = scores.where(~self.final_rows["rejected"], WORST_SCORE).fillna(WORST_SCORE).to_numpy()
        subset_scores = np.where(self.subset_masks, scores, -np.inf)
        winners = np.column_stack(
            [
                np.where(self.methods == method, subset_scores, -np.inf).argmax(axis=1)
                for method in np.unique(self.methods)
            ]
        )
        winner_scores = np.take_along_axis(
            subset_scores + rule.agreement_weight * self.agreements, winners, 1
        )
        selected = winners[np.arange(SUBSET_COUNT), winner_scores.argmax(axis=1)]
        best_correlations = np.where(self.subset_masks, self.correlations, -np.inf).max(axis=1)
        return float(np.mean(best_correlations - self.correlations[selected]))

    def simulate_pruning(self, score_names):
        """Return the correlation that ASHA costs a search, and the percentage of steps that it saves."""

        def score_row(row):
            return WORST_SCORE if row["rejected"] else np.mean([row[name] for name in score_names])

        costs, trained_fractions = [], []
        for method in dict.fromkeys(self.methods):
            indices = np.flatnonzero(self.methods == method)
            curves = [[score_row(row) for row in self.jobs[index]["curve"]] for index in indices]
            lengths, full_length = np.array(count_evaluations_under_asha(curves)), len(curves[0])
            final_scores = np.array([curve[-1] for curve in curves])
            surviving_scores = np.where(lengths == full_length, final_scores, -np.inf)
            correlations = self.correlations[indices]
            costs.append(correlations[final_scores.argmax()] - correlations[surviving_scores.argmax()])
            trained_fractions.append(lengths.mean() / full_length)
        return np.mean(costs), 100 * (1 - np.mean(trained_fractions))


def count_evaluations_under_asha(curves):
    """Return how many evaluations each trial reaches with two parallel trials, as under `quick`."""
    lengths = [len(curves[0])]  # Trial 0 is never pruned.
    for trial, scores in enumerate(curves[1:], start=1):
        pruner = Pruner(len(scores))
        for earlier in range(trial - 1):
            pruner.observe(str(earlier), curves[earlier][: lengths[earlier]])
        length = 1
        while length < len(scores) and pruner.observe(str(trial), scores[:length]):
            length += 1
        lengths.append(length)
    return lengths


def print_regrets(pools):
    """Print the tables of `pools`, which have the same task type and the same scores."""
    task_type, has_motion = pools[0].task_type, pools[0].has_motion
    score_names = [name for name in get_score_names(task_type, has_motion) if name != COMBINED]
    combined_rule = Rule(TASK_TYPES[task_type].combined_scores, TASK_TYPE_SPECS[task_type].agreement_weight)
    default_rule = Rule((MOTION_SCORE,)) if has_motion else combined_rule
    rules = [
        Rule(names, weight)
        for size in range(1, len(score_names) + 1)
        for names in combinations(score_names, size)
        for weight in AGREEMENT_WEIGHTS
    ]
    regrets = pd.DataFrame(
        {pool.name: [pool.compute_regret(rule) for rule in rules] for pool in pools},
        index=[str(rule) for rule in rules],
    )
    rows = {}
    for pool in pools:
        held_out_rule = regrets.drop(columns=pool.name).mean(axis=1).idxmin()
        pruning_cost, saved_percent = pool.simulate_pruning(default_rule.score_names)
        rows[pool.name] = {
            "best": pool.correlations.max(),
            "source-only": pool.source_only_regret,
            "held out": regrets.loc[held_out_rule, pool.name],
            "default": pool.compute_regret(default_rule),
            "combined": pool.compute_regret(combined_rule),
            "ASHA costs": pruning_cost,
            "ASHA saves": saved_percent,
            "rule": held_out_rule,
        }
    by_pool = pd.DataFrame(rows).T.infer_objects()
    by_pool.loc["mean"] = by_pool.mean(numeric_only=True)
    by_rule = regrets.agg(["mean", "max"], axis=1)
    for table in (by_pool, by_rule.loc[score_names], by_rule.nsmallest(10, "mean")):
        print(table.round(1).to_string(), end="\n\n")


def main(pool_directory):
    groups = {}
    for path in sorted(Path(pool_directory).glob("*.json")):
        pool = Pool(path)
        groups.setdefault((pool.task_type, pool.has_motion), []).append(pool)
    for pools in groups.values():
        print_regrets(pools)


if __name__ == "__main__":
    main(*sys.argv[1:])
