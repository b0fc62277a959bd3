"""A run's tables and figures agree with each other and with the records, and report every arm's steps."""

import json

import numpy as np
import pytest
from optuna.samplers import TPESampler
from scipy import stats

import analysis
from analysis.evaluation.loader import TaskEvaluator
from analysis.hypothesis_testing.families import get_comparison_key, group_hypotheses
from analysis.report import captions, figures, section_figures
from analysis.report.comparison import build_comparison_table
from analysis.report.formatted_tables import format_tables
from analysis.report.protocol import describe_protocol
from analysis.report.typesetting import Bold
from analysis.results import Results
from analysis.tables.selection import build_scores_table
from search_spaces.errors import BadInput
from sweep.config.job_count import check_job_count, estimate_job_count
from tests.support.helpers import STORED, prepare_study, run_in_process, write_study

TASK = "stripes"
REPEATED_HYPOTHESIS = {
    "claim": "",
    "arms": {"plain": {"method": "source-only"}, "child": {"method": "child"}},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """`child` trains 16 steps after its parent's 16. Two hypotheses compare it with source-only."""
    directory = tmp_path_factory.mktemp("fair")
    study = write_study(
        directory,
        methods=["toy", "child"],
        hypotheses={"repeated": REPEATED_HYPOTHESIS},
        search={"child.lr": {"low": 0.02, "high": 0.1}, "child.noise": {"low": 0.0, "high": 0.1}},
    )
    return run_in_process(study, directory / "run", seeds=3, trials=2)


def test_comparisons_with_one_baseline_share_the_error_rate_and_a_repeated_one_counts_once(results):
    verdicts = results.verdicts.set_index("hypothesis")
    assert verdicts["verdict"].eq("inconclusive").all()
    assert verdicts["level"].tolist() == pytest.approx([1 - 0.05 / 2] * 3)
    columns = ["effect", "ci_low", "ci_high"]
    assert verdicts.loc["child", columns].tolist() == verdicts.loc["repeated", columns].tolist()


def test_built_in_hypotheses_are_tested_together_only_if_they_share_a_baseline():
    study = prepare_study("hypotheses", source="mnist-5k", target="optdigits", set={"max_images": 128})
    manifest = study.manifest
    keys_by_hypothesis = [
        {
            get_comparison_key(manifest, hypothesis, comparison, metric)
            for comparison in hypothesis.comparisons
            for metric in hypothesis.margins
        }
        for hypothesis in manifest.hypotheses
    ]
    groups = [
        [manifest.hypotheses[index].name for index in group] for group in group_hypotheses(keys_by_hypothesis)
    ]
    assert sorted(groups) == [["adaptation", "anchor-schedule"], ["coral-schedule"], ["encoder-interval"]]


def test_step_matched_baseline_keeps_its_name(results):
    row = results.verdicts.query("hypothesis == 'child'").iloc[0]
    assert (row["baseline"], row["baseline_steps"], row["arm_steps"]) == ("source-only", 32, 32)
    assert set(results.trials.query("arms.str.contains('child/source-only')")["steps"]) == {32}


def test_gain_equals_the_verdicts_effect_and_interval_at_equal_steps(results):
    row = results.methods.query("method == 'child' and metric == 'accuracy'").iloc[0]
    verdict = results.verdicts.query("hypothesis == 'child'").iloc[0]
    assert (row["gain_over"], row["baseline_steps"], row["steps"]) == ("source-only, 32 steps", 32, 32)
    expected = verdict[["effect", "ci_low", "ci_high", "verdict"]].tolist()
    assert row[["gain", "gain_low", "gain_high", "verdict"]].tolist() == expected
    means = results.methods.query("metric == 'accuracy'").set_index("method")["mean"]
    assert row["gain"] == pytest.approx(means["child"] - means["source-only, 32 steps"])


@pytest.mark.parametrize(
    ("metric", "split"), [("accuracy", "target_test"), ("source-accuracy", "source_validate")]
)
def test_interval_of_a_mean_contains_the_intervals_over_seeds_and_over_images(results, metric, split):
    evaluator = TaskEvaluator(results.run, TASK)
    values = [evaluator.get_metric_value(key, metric) for key in results.run.plan.methods[TASK]["toy"]]
    row = results.methods.query("method == 'toy' and metric == @metric").iloc[0]
    image_count = evaluator.info.sizes[split]
    correct_count = np.mean(values) * image_count
    assert row["test_low"] == pytest.approx(
        stats.beta.ppf(0.025, correct_count, image_count - correct_count + 1)
    )
    assert row["ci_low"] <= min(row["test_low"], stats.ttest_1samp(values, 0).confidence_interval().low)


def test_comparison_table_has_the_step_matched_baseline_and_both_confidence_limits(results):
    cells = dict(build_comparison_table([results]).rows)
    rows = results.methods.query("metric == 'accuracy' and not recommended").set_index("method")
    for method, steps in (("source-only", 16), ("source-only, 32 steps", 32), ("child", 32)):
        mean, low, high = 100 * rows.loc[method, ["mean", "ci_low", "ci_high"]]
        assert cells[method] == f"{mean:.1f} [{low:.1f}, {high:.1f}] ({steps} steps)"
    best_methods = rows.index[rows["mean"] == rows["mean"].max()]
    assert {method for method, cell in cells.items() if isinstance(cell, Bold)} == set(best_methods)


def test_unequal_steps_are_reported_in_the_table_and_its_caption(tmp_path):
    hypotheses = {"longer": {"claim": "", "vary": "toy.steps", "levels": [8, 16]}}
    study = write_study(tmp_path, {"evaluations": 1}, hypotheses=hypotheses)
    table = format_tables(run_in_process(study, tmp_path / "run", trials=0, seeds=2))[0]
    assert table.rows[0][table.header.index("steps")] == "16 against 8"
    assert "Total steps differ for 16 (16) against 8 (8)." in table.caption


def test_curve_of_a_later_phase_starts_after_its_parent_and_ends_with_its_baseline(results, monkeypatch):
    monkeypatch.setattr(figures, "plot_curves", lambda title, arms: arms)
    hypothesis_test = next(test for test in results.hypothesis_tests if test.hypothesis.name == "child")
    arms = next(section_figures.draw_arm_curves(hypothesis_test)).png
    assert arms["child"].mean[:, 0].tolist() == [20, 24, 28, 32]
    assert arms["source-only, 32 steps"].mean[:, 0].tolist() == [8, 16, 24, 32]
    assert set(results.curves.query("method == 'child' and step == 16")["total_step"]) == {32}


def test_mean_curve_has_only_the_steps_that_all_jobs_measured():
    every_step, last_step = np.array([[4, 0.9], [8, 0.1]]), np.array([[8, 0.7]])
    assert section_figures.average_curves([every_step, last_step, last_step]) == pytest.approx(
        np.array([[8, 0.5]])
    )


def test_winners_table_has_the_settings_of_the_best_winning_trial(results):
    winning_trials = results.searches.query("method == 'child' and won")
    best = winning_trials.loc[winning_trials["score"].idxmax()]
    rows = results.winners.query("method == 'child'")
    assert dict(zip(rows["setting"], rows["winner"], strict=True)) == json.loads(best["settings"])
    assert set(zip(rows["seed"], rows["trial"], strict=True)) == {(best["seed"], best["trial"])}


def test_protocol_omits_tpe_and_searches_that_did_not_run(results):
    random_search = describe_protocol([results])
    assert "among 2 trials for each seed: the initial settings, and 1 drawn at random" in random_search
    assert "TPE" not in random_search
    no_search = describe_protocol([analysis.load(STORED / "format-2-labels/run")])
    assert "linear-probe" in no_search and "were fixed, with no search" in no_search
    assert "trials" not in no_search


def test_protocol_counts_the_trials_that_tpe_proposed(tmp_path, monkeypatch):
    original_sample, sampled_studies = TPESampler._sample, set()

    def record_sample(sampler, study, *arguments, **options):
        sampled_studies.add(study.study_name)
        return original_sample(sampler, study, *arguments, **options)

    monkeypatch.setattr(TPESampler, "_sample", record_sample)
    study = write_study(tmp_path, {"steps": 4, "evaluations": 1}, methods=["source-only"], hypotheses={})
    text = describe_protocol([run_in_process(study, tmp_path / "run", seeds=2, trials=7)])
    assert len(sampled_studies) == 2 * 2  # Each proposal has its own Optuna study.
    assert "4 drawn at random, and 2 proposed by Optuna's TPE" in text


def test_non_random_sample_gets_no_sampling_interval():
    results = analysis.load(STORED / "format-2-two-tasks/run")
    evaluator = TaskEvaluator(results.run, "digits")
    rows = results.methods.query("task == 'digits' and metric == 'accuracy'")
    assert rows["mean"].notna().all() and rows[["test_low", "test_high"]].isna().all(axis=None)
    assert np.isnan(evaluator.compute_test_interval("accuracy", evaluator.constant_predictions).low)
    assert "images of digits are not a random sample" in captions.describe_interval_coverage(results)


def test_groups_widen_the_intervals_and_appear_in_the_caption(results):
    run = analysis.load(results.run.store.location).run
    index = run.get_labels(TASK)
    run.set_labels(TASK, index | {"blocks": np.arange(len(index["blocks"])) // 10}, run.get_label_state(TASK))
    grouped = Results(run)
    assert (
        grouped.verdicts["test_units"].eq(np.ceil(run.manifest.tasks[TASK].sizes["target_test"] / 10)).all()
    )
    assert (grouped.verdicts["ci_low"] < results.verdicts["ci_low"]).all()
    assert "by group or video block" in captions.describe_interval_coverage(grouped)
    assert "by group" not in captions.describe_interval_coverage(results)


def test_caption_names_metrics_without_per_image_values():
    results = analysis.load(STORED / "format-1/run")
    assert "Those of source-accuracy cover the seeds alone" in captions.describe_interval_coverage(results)


def test_job_count_is_estimated_exactly_and_limited(results):
    assert estimate_job_count(results.manifest) == len(results.run.plan.jobs)
    with pytest.raises(BadInput, match="the limit is 100,000"):
        check_job_count(results.manifest.model_copy(update={"trials": 50_000}))


def test_scores_include_jobs_that_a_task_with_other_inputs_requested_first(results):
    run = analysis.load(results.run.store.location).run
    run.manifest.tasks["other"] = run.manifest.tasks[TASK].model_copy(update={"digest": "0" * 16})
    for job in run.plan.jobs.values():
        job.task = "other"
    scores = build_scores_table({TASK: TaskEvaluator(run, TASK)})
    assert len(scores) and scores.equals(results.scores)
