"""The loop of `suggest` and `run --labels`, and how the report describes the resulting model."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import analysis
from analysis.report.protocol import describe_protocol
from sweep import BadInput
from sweep.driver.summary import publish_results
from tests.support import point_clouds
from tests.support.helpers import collect_job_results, generate_stripes, run_in_process, write_study
from tests.support.labelled_runs import TASK, get_evaluation_labels, get_model_description
from tests.support.plots import skip_plot_rendering
from tests.support.point_clouds import MEANS, write_cloud
from trainables.methods.aligned_probe import AlignedProbe
from trainables.methods.labelled_probe import LabelledProbe

SETTINGS = point_clouds.SETTINGS | {"source-only.steps": 20, "evaluations": 1}
SEED_COUNT = 3
SWAPPED_MEANS = MEANS[[1, 0, 2, 3]]
"""A target in which two classes are swapped, which no method can detect without labels."""
ROTATED_MEANS = np.roll(MEANS, 1, axis=0)
"""A target on which a classifier of the source is always wrong."""
LABELLED_MODEL = "labelled-probe (ensemble)"


class LabellingLoop:
    """Runs commands on source.npz and target.npz in `directory`. An image's path is its index in its file."""

    def __init__(self, directory, method="graph", settings=SETTINGS, seed_count=SEED_COUNT):
        self.directory = directory
        self.location = directory / "run"
        self.target_file = directory / "target.npz"
        self.suggested_table = directory / "to-label.csv"
        self.options = {"only": [method], "seeds": seed_count, "set": settings}
        self.true_labels = np.load(self.target_file)["labels"]

    def get_first_labels(self, count):
        return dict(enumerate(self.true_labels[:count]))

    def remove_target_labels(self):
        np.savez(self.target_file, images=np.load(self.target_file)["images"])

    def write_table(self, labels, name="labels.csv"):
        pd.Series(labels, dtype=object).to_csv(self.directory / name, index_label="path", header=["label"])
        return self.directory / name

    def run(self, labels=None):
        return run_in_process(
            "methods",
            self.location,
            source=self.directory / "source.npz",
            target=self.target_file,
            labels=labels and self.write_table(labels),
            **self.options,
        )

    def suggest(self, run_cli, *arguments):
        """Return the true label of each suggested image."""
        run_cli("suggest", self.location, "--out", self.suggested_table, *arguments)
        table = pd.read_csv(self.suggested_table)
        assert list(table) == ["path", "label"]
        assert table["label"].isna().all()
        return {index: self.true_labels[index] for index in table["path"]}


def write_clouds(directory, target_means=SWAPPED_MEANS, **options):
    write_cloud(directory / "source.npz", 0, **options)
    write_cloud(directory / "target.npz", 1, target_means, **options)
    return directory


@pytest.fixture(autouse=True)
def skip_plots(monkeypatch):
    skip_plot_rendering(monkeypatch)


@pytest.fixture(scope="module")
def create_loop(tmp_path_factory):
    """A factory of loops whose label-free run has finished. That run is trained once for each target."""
    templates = {}

    def create(target_means):
        key = target_means.tobytes()
        if key not in templates:
            templates[key] = write_clouds(tmp_path_factory.mktemp("template"), target_means)
            LabellingLoop(templates[key]).run()
        return LabellingLoop(shutil.copytree(templates[key], tmp_path_factory.mktemp("loop") / "copy"))

    return create


@pytest.fixture
def loop(create_loop):
    return create_loop(SWAPPED_MEANS)


def get_method_means(results, metric="accuracy"):
    return results.methods[results.methods["metric"] == metric].set_index("method")["mean"]


def test_suggested_labels_correct_shift_that_label_free_methods_cannot(run_cli, loop):
    before = analysis.load(loop.location)
    labels = loop.suggest(run_cli, "--count", 12)
    assert set(labels.values()) == {0, 1, 2, 3}

    after = loop.run(labels)
    assert after.trained == ["labelled-probe"] * SEED_COUNT
    assert after.recommendations[TASK].model_name == LABELLED_MODEL
    means_before, means_after = get_method_means(before), get_method_means(after)
    assert means_before.max() < 0.6
    assert means_after[LABELLED_MODEL] > 0.98
    assert means_after[means_before.index].equals(means_before)
    assert after.selection.equals(before.selection)
    protocol = describe_protocol([after])
    assert "trained on 12 target labels" in protocol
    assert "only to" not in protocol

    more_labels = loop.suggest(run_cli, "--count", 12)
    assert more_labels.keys().isdisjoint(labels)
    assert "trained on 24 " in get_model_description(loop.run(more_labels))
    repeated = loop.run()
    assert repeated.trained == []
    assert "trained on 24 " in get_model_description(repeated)
    deletion = {next(iter(labels)): "delete"}
    assert "trained on 23 " in get_model_description(loop.run(more_labels | deletion))


def test_label_is_used_for_training_or_evaluation_but_never_both(run_cli, loop):
    labels = loop.suggest(run_cli, "--count", 12, "--random", 20)
    training_indices, evaluation_indices = list(labels)[:12], list(labels)[12:]
    loop.remove_target_labels()
    results = loop.run(labels)
    assert set(get_evaluation_labels(results).index.astype(int)) == set(evaluation_indices)
    assert "On 20 labelled images" in get_model_description(results)
    assert "Always" not in get_model_description(results)

    # Changing the evaluation labels changes the metric, but neither a job nor the recommendation.
    relabelled = loop.run(dict.fromkeys(evaluation_indices, 2))
    assert relabelled.trained == []
    assert collect_job_results(relabelled) == collect_job_results(results)
    assert relabelled.recommendations[TASK].model_name == results.recommendations[TASK].model_name
    expected_accuracy = np.mean(loop.true_labels[evaluation_indices] == 2)
    assert relabelled.assessments[TASK].intervals["accuracy"].mean == expected_accuracy
    assert "Always predicting 2 does as well" in get_model_description(relabelled)

    assert loop.run({training_indices[0]: "None of these"}).trained == ["labelled-probe"] * SEED_COUNT
    late_table = loop.write_table({index: labels[index] for index in training_indices}, "late.csv")
    assert "On 20 labelled" in run_cli("score", loop.location, "--labels", late_table)


def test_each_label_is_cross_validated_by_seeds_that_held_it_out(tmp_path):
    write_clouds(tmp_path, target_means=np.zeros_like(MEANS))
    loop = LabellingLoop(tmp_path, "source-only", SETTINGS | {"source-only.steps": 1}, seed_count=6)
    random_labels = np.random.default_rng(0).integers(4, size=50)
    results = loop.run(dict(enumerate(random_labels)))
    model = results.recommendations[TASK].semi_supervised_ensemble
    indices = model.cross_validation.indices
    labels = results.evaluators[TASK].training_labels.values[indices]
    assert len(indices) > 30
    # Random labels can be memorized, but not predicted.
    assert np.mean(model.cross_validation.outputs.argmax(axis=1) == labels) < 0.45
    assert np.mean(model.target_predictions[indices] == labels) > 0.8


def test_label_free_model_is_kept_if_it_wins_cross_validation(create_loop, monkeypatch):
    def fit_source_and_swap_two_classes(self, batch):
        AlignedProbe.update(self, batch)
        self.set_head(self.head.weight[[1, 0, 2, 3]], self.head.bias[[1, 0, 2, 3]])
        return {}

    loop = create_loop(MEANS)
    monkeypatch.setattr(LabelledProbe, "update", fit_source_and_swap_two_classes)
    results = loop.run(loop.get_first_labels(200))
    assert results.recommendations[TASK].model_name == results.recommendations[TASK].label_free.model_name
    assert "did worse on them" in get_model_description(results)


def test_semi_supervised_model_is_recommended_despite_low_source_accuracy(create_loop):
    loop = create_loop(ROTATED_MEANS)
    results = loop.run(loop.get_first_labels(200))
    recommendation = results.recommendations[TASK]
    assert not results.evaluators[TASK].has_learned(recommendation.semi_supervised_ensemble.keys)
    assert get_method_means(results)[recommendation.model_name] > 0.98


@pytest.mark.parametrize("is_label_free_model_correct", [True, False])
def test_failed_semi_supervised_method_is_not_reported_as_worse(
    create_loop, monkeypatch, is_label_free_model_correct
):
    loop = create_loop(MEANS if is_label_free_model_correct else ROTATED_MEANS)
    monkeypatch.setattr(LabelledProbe, "update", lambda self, batch: 1 / 0)
    results = loop.run(loop.get_first_labels(60))
    recommendation = results.recommendations[TASK]
    assert bool(recommendation.model_name) == is_label_free_model_correct
    explanation = (
        get_model_description(results) if recommendation.model_name else recommendation.failure_reason
    )
    assert "has a seed with the status failed" in explanation
    assert "did worse" not in explanation


def test_labels_improve_regression(run_cli, tmp_path):
    loop = LabellingLoop(write_clouds(tmp_path, numbers=True), "aligned-probe")
    loop.run()
    results = loop.run(loop.suggest(run_cli, "--count", 24))
    errors = get_method_means(results, "mse")
    assert errors[LABELLED_MODEL] < 0.3 * errors["aligned-probe"]
    assert "mean absolute error" in get_model_description(results)


def test_labels_improve_network_without_backbone(tmp_path):
    images, labels = generate_stripes(200, 0, contrast=80)
    np.savez(tmp_path / "source.npz", images=images, labels=labels)
    images, labels = generate_stripes(200, 1, contrast=80)
    inverted_and_transposed = 255 - images.swapaxes(1, 2)
    np.savez(tmp_path / "target.npz", images=inverted_and_transposed, labels=labels)
    settings = {
        "image_size": 16,
        "steps": 40,
        "evaluations": 1,
        "width": 0.5,
        "batch_size": 16,
        "augmentation": 0.2,
    }
    loop = LabellingLoop(tmp_path, "source-only", settings, seed_count=2)
    accuracies = get_method_means(loop.run(loop.get_first_labels(40)))
    assert accuracies["source-only"] < 0.6
    assert accuracies["labelled-self-training (ensemble)"] > 0.9


def test_report_for_unlabelled_target_omits_target_metrics(loop, capsys):
    loop.remove_target_labels()
    results = loop.run()
    publish_results(results)
    output = capsys.readouterr().out
    page = (loop.location / "report.html").read_text()
    assert "unknown" in get_model_description(results)
    assert "unusually far" in output
    assert "unmeasured" not in output + page.partition("<body>")[2]
    assert " accuracy (%)" not in output
    assert page.count("data:image/jpeg") == 4 * 8


def test_score_prints_command_for_comparisons_that_were_not_trained_without_labels(run_cli, tmp_path):
    study = write_study(tmp_path, methods=["child"], hypotheses={}, trials=0)
    loop = LabellingLoop(tmp_path)
    loop.remove_target_labels()
    run_in_process(study, loop.location, seeds=2)
    table = loop.write_table(dict(enumerate(loop.true_labels)))

    output = run_cli("score", loop.location, "--labels", table)
    (line,) = (line for line in output.splitlines() if line.startswith("The verdicts on child need jobs"))
    command = shlex.split(line.partition("run: ")[2])
    assert command == [
        "python",
        "-m",
        "sweep",
        "run",
        str(study),
        "--seeds",
        "2",
        "--out",
        str(loop.location),
    ]
    assert run_in_process(study, loop.location, seeds=2).trained == ["source-only"] * 2
    assert "need jobs" not in run_cli("score", loop.location, "--labels", table)


def test_suggest_rejects_more_images_than_are_left(run_cli, loop):
    test_count = analysis.load(loop.location).manifest.tasks[TASK].sizes["target_test"]
    for option, available in (("--count", len(loop.true_labels) - test_count), ("--random", test_count)):
        message = run_cli(
            "suggest", loop.location, option, available + 1, "--out", loop.suggested_table, status=2
        )
        assert f"only {available} are left" in message


def test_suggest_does_not_overwrite_edited_table(run_cli, loop):
    loop.suggested_table.write_text("path,label\n1,2\n")
    message = run_cli("suggest", loop.location, "--out", loop.suggested_table, status=2)
    assert "edited or not written by sweep" in message


def test_unknown_class_in_table_is_rejected(loop):
    with pytest.raises(BadInput, match="zebra"):
        loop.run({1: "zebra"})


def test_balanced_accuracy_matches_scikit_learn(loop):
    results = analysis.load(loop.location)
    evaluation_set = results.evaluators[TASK].evaluation_set
    predictions = results.recommendations[TASK].ensemble.target_predictions[evaluation_set.indices]
    expected = balanced_accuracy_score(evaluation_set.labels, predictions)
    assert results.assessments[TASK].intervals["balanced accuracy"].mean == pytest.approx(expected)
