"""Which labels a run stores, and which images it evaluates on."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import analysis
from analysis.evaluation.loader import TaskEvaluator
from tests.support.helpers import (
    CLASSES,
    collect_job_results,
    generate_stripes,
    prepare_study,
    run_in_process,
    write_class_directories,
    write_study,
)
from tests.support.plots import skip_plot_rendering

TASK = "stripes"


class Workspace:
    """A source with class directories, and a flat target that is labelled by target/labels.csv."""

    def __init__(self, directory):
        self.directory = directory
        write_class_directories(directory / "source", 150)
        self.true_labels = write_class_directories(directory / "target", 100, flat=True, seed=1)
        self.write_labels(self.true_labels)

    def write_labels(self, labels, file="target/labels.csv"):
        pd.Series(labels, name="label").to_csv(self.directory / file, index_label="path")
        return self.directory / file

    def get_wrong_labels(self, names, offset=1):
        return {name: CLASSES[CLASSES.index(self.true_labels[name]) - offset] for name in names}

    def write_study(self, tasks=None):
        tasks = tasks or {TASK: {"source": "source", "target": "target"}}
        return write_study(
            self.directory, {"evaluations": 1}, tasks=tasks, methods=["source-only"], hypotheses={}
        )

    def run(self, out="run", tasks=None, trials=0, **options):
        return run_in_process(
            self.write_study(tasks), self.directory / out, seeds=2, trials=trials, **options
        )

    def get_split_names(self):
        """Return the image names of the test, validation and training split."""
        task = prepare_study(self.write_study()).tasks[TASK]
        validation = task.info.validation_slice
        return np.split(task.pair.image_index["names"], [validation.start, validation.stop])


@pytest.fixture(autouse=True)
def skip_plots(monkeypatch):
    skip_plot_rendering(monkeypatch)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def get_accuracy(results, task=TASK):
    rows = results.methods.query(f"task == '{task}' and method == 'source-only' and metric == 'accuracy'")
    return rows["mean"].item()


def get_stored_labels(results):
    index = results.run.get_labels(TASK)
    return dict(zip(index["names"], np.array(CLASSES)[index["values"].astype(int)], strict=True))


def test_labels_blanked_in_the_data_are_removed_from_the_run(workspace, capsys):
    names = list(workspace.true_labels)[:50]
    workspace.write_labels(workspace.true_labels | workspace.get_wrong_labels(names))
    accuracy_with_wrong_labels = get_accuracy(workspace.run())
    workspace.write_labels(workspace.true_labels | dict.fromkeys(names, ""))
    resumed = workspace.run()
    assert "has changed 50 labels" in capsys.readouterr().out
    assert resumed.trained == []
    assert get_accuracy(resumed) == get_accuracy(workspace.run("fresh")) > accuracy_with_wrong_labels


def test_latest_label_of_each_image_wins_and_changes_are_counted(workspace, run_cli, capsys, tmp_path):
    true_labels, names = workspace.true_labels, list(workspace.true_labels)

    def score_labels(labels):
        return run_cli("score", tmp_path / "run", "--labels", workspace.write_labels(labels, "later.csv"))

    workspace.run()
    scored_labels = workspace.get_wrong_labels(names[:30])
    assert "30 added" in score_labels(scored_labels)
    assert get_stored_labels(workspace.run()) == true_labels | scored_labels
    assert "30 labels from `sweep score`" in capsys.readouterr().out

    edited_labels = workspace.get_wrong_labels(names[:10], offset=2)
    workspace.write_labels(true_labels | edited_labels)
    assert get_stored_labels(workspace.run()) == true_labels | scored_labels | edited_labels
    assert "has changed 10 labels" in capsys.readouterr().out

    output = score_labels({names[0]: "None of These", names[1]: "none of these"})
    assert 'Not scored: 2 images labelled "none of these"' in output
    run = workspace.run().run
    is_unusable = np.isnan(TaskEvaluator(run, TASK).target_labels)
    assert set(run.get_labels(TASK)["names"][is_unusable]) == set(names[:2])


def test_tasks_with_the_same_images_share_jobs_but_not_labels(workspace, tmp_path):
    shutil.copytree(tmp_path / "target", tmp_path / "other")
    workspace.write_labels(workspace.get_wrong_labels(workspace.true_labels), "other/labels.csv")
    tasks = {name: {"source": "source", "target": name} for name in ("target", "other")}
    joint = workspace.run(tasks=tasks, trials=2)
    separate = {name: workspace.run(f"only-{name}", {name: task}, trials=2) for name, task in tasks.items()}
    assert len(joint.trained) == len(separate["target"].trained)
    for results in (joint, analysis.load(tmp_path / "run")):
        for name in tasks:
            assert get_accuracy(results, name) == get_accuracy(separate[name], name)
        assert set(results.winners["task"]) == set(results.scores["task"]) == set(tasks)
    assert get_accuracy(joint, "target") > get_accuracy(joint, "other")


def test_validation_labels_only_select_and_other_labels_only_evaluate(workspace):
    test_names, validation_names, training_names = workspace.get_split_names()
    evaluated_names = [*test_names[:5], *training_names[:10]]
    partial_labels = workspace.true_labels | dict.fromkeys([*test_names[5:], *training_names[10:]], "")

    def run_with_labels(out, changed_labels):
        workspace.write_labels(partial_labels | changed_labels)
        return workspace.run(out, select_by="target-labels", trials=3)

    results = run_with_labels("run", {})
    assert set(results.methods["selected_by"]) == {"none", "target-labels"}
    assert (results.selection["gap"] == 0).all()
    assert not TaskEvaluator(results.run, TASK).can_measure("validation-accuracy")
    is_correct = []
    for key in results.run.plan.methods[TASK]["source-only"]:
        splits = [results.predictions(key, split) for split in ("target_test", "target_train")]
        predictions = pd.concat(splits).idxmax(axis=1)
        is_correct += [predictions[name] == workspace.true_labels[name] for name in evaluated_names]
    assert get_accuracy(results) == pytest.approx(np.mean(is_correct))

    wrong_evaluation = run_with_labels("wrong-evaluation", workspace.get_wrong_labels(evaluated_names))
    assert collect_job_results(wrong_evaluation) == collect_job_results(results)
    wrong_validation = run_with_labels("wrong-validation", workspace.get_wrong_labels(validation_names))
    assert wrong_validation.trials["score"][0] < 0.4 < results.trials["score"][0]


def test_selection_table_does_not_evaluate_on_validation_labels(workspace):
    _, validation_names, _ = workspace.get_split_names()
    validation_labels = {name: workspace.true_labels[name] for name in validation_names}
    workspace.write_labels(dict.fromkeys(workspace.true_labels, "") | validation_labels)
    results = workspace.run(trials=2)
    assert get_accuracy(results) > 0
    assert len(results.selection) and results.selection["labelled"].isna().all()

    evaluator = TaskEvaluator(results.run, TASK)
    assert evaluator.can_measure("accuracy") and evaluator.can_measure("validation-accuracy")
    without_validation = TaskEvaluator(results.run, TASK, selects_by_labels=True)
    assert not without_validation.can_measure("accuracy") and without_validation.can_measure(
        "source-accuracy"
    )


def test_max_angle_filters_evaluation_but_not_adaptation(tmp_path):
    names = [f"{index}.png" for index in range(200)]
    for seed, domain in enumerate(("source", "target")):
        (tmp_path / domain).mkdir()
        for name, pixels in zip(names, generate_stripes(200, seed)[0], strict=True):
            Image.fromarray(pixels).save(tmp_path / domain / name)

    def write_log(domain, angles):
        log = pd.DataFrame({"path": names, "steering_radians": angles})
        log.to_csv(tmp_path / domain / "log.csv", index=False)

    def run_with_angles(out, target_angles):
        write_log("target", target_angles)
        return run_in_process(
            "methods",
            tmp_path / out,
            source=str(tmp_path / "source"),
            target=str(tmp_path / "target"),
            budget="smoke",
            trials=0,
            seeds=2,
            only=["adabn"],
            set={"max_angle": 20, "steps": 4, "evaluations": 1},
        )

    write_log("source", np.linspace(-0.3, 0.3, 200))
    angles = np.random.default_rng(0).uniform(-0.7, 0.7, 200)
    results = run_with_angles("wide", angles)
    assert collect_job_results(results) == collect_job_results(run_with_angles("narrow", angles / 10))
    task = "source-to-target"
    test_angles = results.run.get_labels(task)["values"][: results.manifest.tasks[task].sizes["target_test"]]
    evaluated_angles = test_angles[abs(test_angles) <= np.radians(20)]
    assert 0 < len(evaluated_angles) < len(test_angles)
    constant_mse = results.methods.query("method == 'constant' and metric == 'mse'")["mean"].item()
    assert constant_mse == pytest.approx(np.mean(evaluated_angles**2))
