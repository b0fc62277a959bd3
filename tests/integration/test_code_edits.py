"""Which jobs are retrained when a researcher edits code and runs the same command again."""

import logging
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
import yaml

from tests.support.helpers import (
    ROOT,
    collect_job_results,
    generate_stripes,
    prepare_study,
    run_in_process,
    write_study,
)

METHOD_SOURCE = '''
"""A custom method and its child."""

import logging

from helper import get_scale
from toys import Toy


class Scaled(Toy):
    def update(self, batch):
        if batch.step == 0:
            print("printed at step", batch.step)
            logging.getLogger("custom").warning("logged too")
        return super().update(batch)

    def predict(self, images):
        return get_scale() * super().predict(images)


class Child(Toy):
    starts_from = ("scaled",)

    def __init__(self, settings, task, parents):
        super().__init__(settings, task, {"toy": parents["scaled"]})
'''


def write_small_study(directory, define, methods, **settings):
    """Write a study without searches or hypotheses, on 90 images per domain, and return its path."""
    study = write_study(directory, define=define, methods=methods, hypotheses={}, search={}, trials=0)
    settings = {"steps": 4, "evaluations": 1} | settings
    study.write_text(yaml.safe_dump(yaml.safe_load(study.read_text()) | {"settings": settings}))
    for seed, domain in enumerate(("source", "target")):
        images, labels = generate_stripes(90, seed)
        np.savez(directory / f"{domain}.npz", images=images, labels=labels)
    return study


def write_custom_study(directory):
    define = {"source-only": "toys:Baseline", "scaled": "custom:Scaled", "child": "custom:Child"}
    study = write_small_study(directory, define, ["scaled", "child"])
    (directory / "custom.py").write_text(METHOD_SOURCE)
    (directory / "helper.py").write_text("def get_scale():\n    return 1.0\n")
    return study


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run_study(study, out="run", **options):
    return run_in_process(study, study.with_name(out), seeds=2, **options)


def collect_planned_results(results):
    return {
        key: result for key, result in collect_job_results(results).items() if key in results.run.plan.jobs
    }


@pytest.fixture(scope="module")
def original_run(tmp_path_factory):
    """The directory and the job results of the unedited study."""
    directory = tmp_path_factory.mktemp("original")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])  # pytest's handlers would consume the method's warning.
        results = run_study(write_custom_study(directory))
    return directory, collect_planned_results(results)


@pytest.fixture
def study(tmp_path):
    return write_custom_study(tmp_path)


@pytest.fixture
def trained_study(original_run, tmp_path):
    """A copy of the study, with its finished run in the directory `run` beside it."""
    directory, _ = original_run
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    return tmp_path / "study.yaml"


@pytest.mark.parametrize(
    ("file", "content", "expression"),
    [
        ("scale.txt", "1.0", "float(Path(__file__).with_name('scale.txt').read_text())"),
        ("late_scale.py", "SCALE = 1.0", "import_module('late' + '_scale').SCALE"),
    ],
    ids=["data-file", "computed-import"],
)
def test_edit_to_runtime_dependency_invalidates_jobs_and_their_children(study, file, content, expression):
    imports = "from importlib import import_module\nfrom pathlib import Path\n"
    study.with_name("helper.py").write_text(f"{imports}def get_scale():\n    return {expression}\n")
    study.with_name(file).write_text(content)
    before = collect_planned_results(run_study(study))
    assert run_study(study).trained == []

    replace_text(study.with_name(file), "1.0", "-1.00")
    sys.modules.pop("late_scale", None)  # As in a new process.
    after = run_study(study)
    assert {"scaled", "child"} <= set(after.trained)
    assert collect_planned_results(after) == collect_planned_results(run_study(study, "fresh")) != before


def test_comments_docstrings_formatting_and_study_names_retrain_nothing(trained_study):
    reformatted = '# A comment.\nclass Scaled(\n    Toy\n):\n    """A docstring."""'
    replace_text(trained_study.with_name("custom.py"), "class Scaled(Toy):", reformatted)
    replace_text(trained_study.with_name("helper.py"), "return 1.0", "return (1.0)  # One.")
    replace_text(trained_study, "stripes", "bands")
    replace_text(trained_study, "child", "descendant")
    results = run_study(trained_study)
    assert results.trained == []
    reported_methods = results.methods.dropna(subset="mean").query("task == 'bands'")["method"]
    assert set(reported_methods) >= {"descendant", "scaled"}


def test_edit_to_helper_retrains_only_its_importers_and_deletes_no_result(
    trained_study, original_run, caplog
):
    _, original_results = original_run
    stored_files = {
        path: path.read_bytes()
        for directory in ("jobs", "outputs", "checkpoints")
        for path in trained_study.with_name("run").joinpath(directory).rglob("*")
        if path.is_file()
    }
    helper = trained_study.with_name("helper.py")
    replace_text(helper, "1.0", "9.0")
    results = run_study(trained_study)
    assert Counter(results.trained) == {"scaled": 2, "child": 2}
    assert "the edit to helper invalidates 2 jobs of scaled, 2 jobs of child" in caplog.text
    edited_results = collect_planned_results(results)
    assert edited_results == collect_planned_results(run_study(trained_study, "fresh"))
    assert list(edited_results.values()) != list(original_results.values())
    assert stored_files and all(path.read_bytes() == content for path, content in stored_files.items())

    replace_text(helper, "9.0", "1.0")
    assert run_study(trained_study).trained == []


def test_edit_to_one_class_keeps_the_jobs_of_other_classes_in_its_module(trained_study):
    replace_text(
        trained_study.with_name("custom.py"), '["scaled"]})', '["scaled"]})\n        self.unused = 1'
    )
    assert run_study(trained_study).trained == ["child", "child"]


def test_workers_receive_imports_that_the_key_does_not_cover(study):
    replace_text(study.with_name("custom.py"), '"scaled"', '"source-only"')
    (task,) = prepare_study(study, only=["child"]).tasks.values()
    assert "helper" not in task.info.methods["child"].code_digests
    assert {root.name for root in task.worker_code["child"].user_roots} == {
        "custom.py",
        "helper.py",
        "toys.py",
    }


def test_edit_during_a_run_does_not_affect_it(study, original_run):
    def edit_and_evict_modules():
        replace_text(study.with_name("helper.py"), "1.0", "9.0")
        for name in ("custom", "helper"):
            del sys.modules[name]  # As in a worker that has not imported them yet.

    _, expected = original_run
    assert collect_job_results(run_study(study, before_training=edit_and_evict_modules)) == expected


def test_error_names_its_file_and_line_and_the_fix_keeps_the_baseline_jobs(study, run_cli):
    helper = study.with_name("helper.py")
    replace_text(helper, "return 1.0", "return 1.0 + typo")
    failed = run_study(study)
    assert failed.trials["status"].value_counts().to_dict() == {"complete": 4, "failed": 2, "skipped": 2}
    cause = f"2 jobs of scaled: {helper}, line 2: NameError: name 'typo' is not defined"
    assert cause in run_cli("report", study.with_name("run"))

    replace_text(helper, " + typo", "")
    fixed = run_study(study)
    assert fixed.is_complete
    assert "source-only" not in fixed.trained


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("helper.py", "return 1.0", "return 1.0 +", "helper.py, line 2: SyntaxError"),
        ("custom.py", "import logging", "import loging", "custom.py, line 4: ModuleNotFoundError"),
        ("custom.py", 'parents["scaled"]', 'parents["main"]', "custom.py, line 25: KeyError: 'main'"),
        ("custom.py", "Scaled(Toy):", 'Scaled(Toy):\n    score = "infomx"', "did you mean infomax"),
    ],
    ids=["syntax", "import", "constructor", "score"],
)
def test_detectable_error_is_reported_before_training(study, run_cli, file, old, new, message):
    replace_text(study.with_name(file), old, new)
    assert message in run_cli("run", study, "--out", study.with_name("run"), status=2)
    assert not study.with_name("run").exists()


def test_misspelled_custom_metric_fails_the_search(trained_study):
    members = '\n    score = "sharpnes"\n    measure = lambda *_: {"sharpness": 1.0}'
    replace_text(trained_study.with_name("custom.py"), "Scaled(Toy):", f"Scaled(Toy):{members}")
    results = run_study(trained_study, trials=2, only=["scaled"])
    assert not results.is_complete
    assert "did you mean sharpness" in results.failures[0].reason


def test_predict_warns_if_the_models_code_was_edited(trained_study, run_cli, monkeypatch):
    monkeypatch.chdir(trained_study.parent)
    run_cli("export", "run", "--no-onnx", "--method", "child", "--out", "model")
    assert "edit" not in run_cli("predict", "model", "target.npz", "--trust-code")
    replace_text(trained_study.with_name("helper.py"), "1.0", "-1.0")
    assert "trained before an edit to helper" in run_cli("predict", "model", "target.npz", "--trust-code")


def test_printed_and_logged_output_is_stored_in_the_run_directory(original_run):
    directory, _ = original_run
    (log,) = directory.glob("run/logs/stripes/scaled/confirm/seed 1 *.log")
    assert log.read_text() == "printed at step 0\nlogged too\n"
    assert not (directory / "run/logs/stripes/source-only").exists()


@pytest.mark.parametrize("frozen", [False, True])
def test_backbone_edit_invalidates_all_jobs_and_features_but_a_method_edit_does_not(tmp_path, frozen):
    define = {"minimum-entropy": "entropy:MinimumEntropy"}
    study = write_small_study(tmp_path, define, list(define), backbone="entropy:Backbone", frozen=frozen)
    module = tmp_path / "entropy.py"
    shutil.copy(ROOT / "docs/examples/entropy.py", module)

    def get_digests():
        (task,) = prepare_study(study).tasks.values()
        digests = {name: method.code_digests for name, method in task.info.methods.items()}
        return digests | {"arrays": task.pair.task.arrays["target_test"], "task": task.info.digest}

    def list_changed_digests():
        return {name for name, digest in get_digests().items() if digest != original[name]}

    original = get_digests()
    replace_text(module, "supervised + self", "supervised - self")
    assert list_changed_digests() == {"minimum-entropy"}
    replace_text(module, "nn.ReLU()", "nn.Tanh()")
    assert list_changed_digests() == (set(original) if frozen else set(original) - {"arrays"})


def test_rewording_a_builtin_error_message_retrains_nothing(tmp_path, monkeypatch):
    study = write_small_study(tmp_path, define={}, methods=["coral"])
    assert set(run_study(study).trained) == {"coral", "source-only"}

    # Keys are computed from the files that `sys.path` leads to, whatever this process has imported.
    package = shutil.copytree(ROOT / "trainables", tmp_path / "checkout/trainables")
    monkeypatch.syspath_prepend(package.parent)
    replace_text(package / "losses.py", "needs at least two images", "requires two or more images")
    assert run_study(study).trained == []

    replace_text(package / "methods/coral.py", "setting(1.0,", "setting(2.0,")
    assert run_study(study).trained == ["coral", "coral"]
