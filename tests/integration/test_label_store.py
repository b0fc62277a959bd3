"""Ways in which a user's labels could be lost, be attached to the wrong image, or overstate a metric."""

import copy
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.run_store.label_store import LabelStore
from search_spaces.labels import NO_CLASS
from sweep import BadInput
from sweep.cli.commands.suggest import suggest_images
from sweep.driver import resume
from tests.support.dataset_files import get_suggested_specs
from tests.support.labelled_runs import (
    LabelledRun,
    get_class,
    get_evaluation_labels,
    get_model_description,
    get_training_labels,
)


@pytest.fixture(autouse=True)
def skip_reports(monkeypatch):
    monkeypatch.setattr("sweep.cli.commands.score.publish_results", lambda results: None)


def create_snapshot(tmp_path_factory, labels=None):
    """Run once, and return the run with a backup of its directory."""
    run = LabelledRun(tmp_path_factory.mktemp("labelled-run"))
    run.run(labels and run.write_table(labels, "first.csv"))
    return run, shutil.copytree(run.directory, tmp_path_factory.mktemp("snapshot") / "backup")


def restore_snapshot(run, backup):
    """The backup is restored in place, because the manifest has the target's absolute path."""
    shutil.rmtree(run.directory)
    shutil.copytree(backup, run.directory)
    return copy.copy(run)


@pytest.fixture(scope="module")
def unlabelled_snapshot(tmp_path_factory):
    return create_snapshot(tmp_path_factory)


@pytest.fixture(scope="module")
def labelled_snapshot(tmp_path_factory):
    return create_snapshot(tmp_path_factory, build_labels(30))


@pytest.fixture
def run(unlabelled_snapshot):
    """A finished run on 100 target images, without labels."""
    return restore_snapshot(*unlabelled_snapshot)


@pytest.fixture
def labelled_run(labelled_snapshot):
    """The same run, given the labels of images 0 to 29 in first.csv."""
    return restore_snapshot(*labelled_snapshot)


def build_labels(count, start=0, offset=0):
    """Return labels for `count` consecutive images, by their original file name."""
    return {f"{number:03}.png": get_class(number, offset) for number in range(start, start + count)}


def read_labels_by_path(run):
    return run.read_labels()["label"].to_dict()


def assert_true_labels_stored(run, count):
    """Assert that exactly the images 0 to `count` - 1 have labels, whatever their current file names."""
    numbers = run.read_numbers()
    stored = {numbers[path]: label for path, label in read_labels_by_path(run).items()}
    assert stored == {number: get_class(number) for number in range(count)}


def flip_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def test_labels_follow_image_content_when_files_are_renumbered(labelled_run, capsys):
    labelled_run.write_target([*range(100, 105), *range(100)])
    table = labelled_run.directory / "first.csv"
    for labels in (table, table, None):
        labelled_run.run(labels)
        assert_true_labels_stored(labelled_run, 30)
    output = capsys.readouterr().out
    assert "gained 5 images and lost 0" in output
    assert "0 added, 0 changed, 0 deleted; 30 stored" in output


def test_edited_table_with_outdated_paths_requires_names_option(labelled_run):
    labelled_run.write_target([100, *range(100)])
    specs = get_suggested_specs("other images", labelled_run.run, labelled_run.write_table(build_labels(35)))
    labelled_run.run(specs["names=previous"])
    assert_true_labels_stored(labelled_run, 35)


def test_score_matches_paths_to_current_files(run):
    run.write_target([100, *range(100)])
    run.score(run.write_table({"001.png": get_class(0)}))
    run.run()
    assert_true_labels_stored(run, 1)


def test_renaming_and_converting_files_retrains_nothing(run):
    run.write_target(range(99, -1, -1), "other-{index}.bmp")
    assert run.run().trained == []


def test_subsample_keeps_labelled_images_and_is_stable_under_insertion(tmp_path):
    run = LabelledRun(tmp_path, range(60), max_images=50)
    run.run(run.write_table(build_labels(20)))
    run.score(run.write_table(build_labels(20, start=20)))
    run.write_target(range(400))
    run.run()
    splits = run.read_splits()
    assert set(range(40)) <= splits.keys()
    assert len(splits) < 300
    assert len(run.read_labels()) == 40

    run.write_target(range(401))
    run.run()
    assert len(splits.items() - run.read_splits().items()) <= 1


def test_renamed_image_outside_hashed_sample_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.datasets.splitting.MIN_SCANNED_IMAGES", 0)
    monkeypatch.setattr("trainables.datasets.splitting.MIN_TEST_LIMIT", 0)
    run = LabelledRun(tmp_path, range(400), max_images=20)
    run.run(run.write_table(build_labels(30)))
    run.write_target(range(400), "new-{index}.png")
    run.run()
    assert_true_labels_stored(run, 30)
    assert set(range(30)) <= run.read_splits().keys()
    assert run.run().trained == []


def test_suggested_images_keep_role_and_round_when_target_grows(run):
    table, training_paths, evaluation_paths = run.suggest(12, 10)
    run.fill_in_table(table)
    run.write_target(range(101))
    results = run.run(table)
    assert set(get_evaluation_labels(results).index) == set(evaluation_paths)
    assert set(get_training_labels(results).index) == set(training_paths)
    assert "95% interval" in get_model_description(results)

    table, second_round_paths, _ = run.suggest(3, 0)
    run.run(run.fill_in_table(table))
    stored = run.read_labels()
    assert list(stored) == ["label", "role", "round"]
    expected = dict.fromkeys(training_paths, ("training", 1))
    expected |= dict.fromkeys(evaluation_paths, ("evaluation", 1))
    expected |= dict.fromkeys(second_round_paths, ("training", 2))
    assert {path: (row["role"], row["round"]) for path, row in stored.iterrows()} == expected


def test_blank_cell_keeps_label_and_delete_keyword_removes_it(labelled_run, capsys):
    blank_rows = dict.fromkeys(build_labels(100))
    labelled_run.run(labelled_run.write_table(blank_rows | build_labels(10, start=30)))
    assert len(labelled_run.read_labels()) == 40
    _, training_paths, _ = labelled_run.suggest(20, 0)
    assert len(training_paths) == 20

    labelled_run.run(labelled_run.write_table({"000.png": "Delete", "001.png": get_class(1, offset=1)}))
    assert "0 added, 1 changed, 1 deleted; 39 stored" in capsys.readouterr().out


def test_one_corrupt_copy_loses_no_label_and_two_are_reported(labelled_run):
    location = labelled_run.location
    splits = labelled_run.read_splits()
    for file in [*location.glob("labels/*/*.a.jsonl"), *location.glob("images/*")]:
        flip_bit(file)
    assert labelled_run.run().trained == []
    assert_true_labels_stored(labelled_run, 30)
    assert labelled_run.read_splits() == splits

    flip_bit(max(location.glob("labels/*/*.b.jsonl")))
    with pytest.raises(BadInput, match="fails its checksum"):
        labelled_run.run()


def test_labels_survive_deletion_of_all_jobs(labelled_run):
    shutil.rmtree(labelled_run.location / "jobs")
    labelled_run.write_target(range(1, 100))
    labelled_run.run()
    assert len(labelled_run.read_labels()) == 30


def test_repeating_run_does_not_undo_corrections(labelled_run, capsys):
    corrections = build_labels(20, offset=1)
    labelled_run.score(labelled_run.write_table(corrections))
    assert "0 added, 20 changed, 0 deleted" in capsys.readouterr().out

    results = labelled_run.run(labelled_run.directory / "first.csv")
    assert "the correction is kept" in capsys.readouterr().out
    assert read_labels_by_path(labelled_run) == build_labels(30) | corrections
    assert results.trained == ["labelled-probe"] * 2


def test_concurrent_score_commands_keep_every_label(run):
    tables = [run.write_table(build_labels(10, start)) for start in range(0, 40, 10)]
    with ThreadPoolExecutor(len(tables)) as executor:
        list(executor.map(run.score, tables))
    assert read_labels_by_path(run) == build_labels(40)


def test_run_uses_labels_that_score_added_during_preparation(run, monkeypatch):
    start_run = resume.start_run

    def score_then_start_run(*arguments):
        run.score(run.write_table(build_labels(10)))
        start_run(*arguments)

    monkeypatch.setattr(resume, "start_run", score_then_start_run)
    assert set(get_evaluation_labels(run.run()).index) == set(build_labels(10))


def test_run_and_score_each_read_label_log_once(labelled_run, monkeypatch):
    read, reads = LabelStore.read, []

    def count_read(label_store):
        reads.append(label_store.directory)
        return read(label_store)

    monkeypatch.setattr(LabelStore, "read", count_read)
    labelled_run.run(labelled_run.write_table(build_labels(1, start=30)))
    assert len(reads) == 1
    labelled_run.score(labelled_run.write_table(build_labels(1, start=31)))
    assert len(reads) == 2


def test_label_of_removed_image_is_used_again_when_image_returns(labelled_run, capsys):
    labelled_run.write_target(range(1, 100))
    assert labelled_run.run().is_complete
    assert "lacks their images: 1 label" in capsys.readouterr().out
    assert len(labelled_run.read_labels().index.unique()) == 30

    labelled_run.write_target(range(100))
    assert labelled_run.run().trained == []
    assert read_labels_by_path(labelled_run) == build_labels(30)


def test_no_class_label_is_stored_but_unused_in_regression(tmp_path):
    run = LabelledRun(tmp_path)
    source = tmp_path / "source"
    source_values = {path.relative_to(source): len(path.name) + 0.5 for path in source.glob("*/*.png")}
    pd.Series(source_values).to_csv(source / "labels.csv", index_label="path", header=["value"])
    labels = dict.fromkeys(build_labels(20), "None of these") | dict.fromkeys(
        build_labels(20, start=20), -1.5
    )
    results = run.run(run.write_table(labels))
    assert [*get_evaluation_labels(results), *get_training_labels(results)] == [-1.5] * 20
    assert run.read_labels()["label"].value_counts().to_dict() == {NO_CLASS: 20, "-1.5": 20}


def test_only_random_sample_gets_interval_after_export_to_another_run(run, tmp_path):
    other_location = shutil.copytree(run.location, tmp_path / "other-run")
    table, _, evaluation_paths = run.suggest(12, 12)
    run.run(run.fill_in_table(table))
    exported_table = run.export_labels("exported.csv")

    run.location = other_location
    run.score(table)  # It has no roles, so the other run cannot tell which images were drawn at random.
    description = get_model_description(analysis.load(other_location))
    assert "On 24 " in description
    assert "not drawn at random" in description
    assert "95%" not in description
    assert "neither trained nor" not in description

    run.score(exported_table)
    results = analysis.load(other_location)
    assert set(get_evaluation_labels(results).index) == set(evaluation_paths)
    assert "95% interval" in get_model_description(results)


def test_whole_target_does_not_claim_unseen_images(tmp_path):
    run = LabelledRun(tmp_path, whole_target=True)
    run.run()
    run.score(run.write_table(build_labels(100)))
    assert "100 labelled images, all of which it saw" in get_model_description(analysis.load(run.location))


def test_labels_for_another_directory_are_not_matched_by_file_name(run, tmp_path):
    other_run = LabelledRun(tmp_path, range(200, 230))
    shutil.move(other_run.target_directory, run.directory / "camera_b")
    other_labels = {f"camera_b/{path}": label for path, label in build_labels(30, offset=1).items()}
    with pytest.raises(BadInput, match="names no image"):
        run.score(run.write_table(other_labels))

    target_labels = {f"target/{path}": label for path, label in build_labels(30).items()}
    run.score(run.write_table(target_labels | other_labels))
    assert read_labels_by_path(run) == build_labels(30)


@pytest.mark.parametrize("is_first_command", [True, False])
def test_group_column_separates_training_from_evaluation(run, is_first_command):
    if is_first_command:
        shutil.rmtree(run.location)
    table = pd.DataFrame({"label": build_labels(100)}).assign(patient_id=np.arange(100) // 4)
    table.to_csv(run.directory / "patients.csv", index_label="path")
    run.run(run.directory / "patients.csv")
    stored = run.read_labels()
    assert stored.groupby("group")["role"].nunique().eq(1).all()
    assert stored["role"].nunique() == 2
    assert run.run().trained == []


def test_duplicate_of_training_image_is_never_evaluated(labelled_run):
    target = labelled_run.target_directory
    for number in range(30):
        shutil.copy(target / f"{number:03}.png", target / f"copy-{number}.png")
    results = labelled_run.run()
    numbers = labelled_run.read_numbers()
    stored = labelled_run.read_labels()
    assert len(stored) == 60
    evaluated_numbers = {numbers[path] for path in get_evaluation_labels(results).index}
    assert evaluated_numbers
    assert evaluated_numbers == {numbers[path] for path in stored.query("role == 'evaluation'").index}


def test_no_images_option_removes_previews_and_suggest_still_works(run):
    run.run(no_images=True)
    run.write_target(range(101))
    run.run()
    assert not any("previews" in np.load(file) for file in (run.location / "surveys").iterdir())
    table, training_paths, _ = run.suggest(5, 2)
    assert len(set(training_paths)) == 5
    assert not table.with_suffix(".html").exists()


@pytest.mark.parametrize("name_pattern", ["x\r=1+{index}.png", "caf\udce9-{index}.png"])
def test_unusual_file_names_survive_suggest_score_and_export(run, tmp_path, name_pattern):
    run.write_target(range(100), name_pattern)
    run.run()
    table = tmp_path / "unusual.csv"
    suggest_images(str(run.location), 3, 0, table, None)
    table.write_bytes(re.sub(rb'(png"?,)("")?', rb"\1cat", table.read_bytes()))
    run.score(table)
    assert run.export_labels().read_bytes().replace(b'"', b"").count(b",cat,training,1") == 3
