"""The files that a run writes for its readers: tables, the report, TensorBoard events, and the notebooks."""

import re
import shutil
import subprocess

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sweep.driver.summary import publish_results
from tests.support.helpers import ROOT, run_in_process, write_study
from tests.support.plots import skip_plot_rendering
from trainables.datasets.label_tables import read_label_table
from trainables.task_types import TASK_TYPES

SPECIAL_NAMES = ["<script>document.title=1</script>", "a_b & 5% $x^{$", "=1+1"]
"""Names with characters that are special in HTML, in LaTeX and in a spreadsheet."""
DERIVED_FILES = ("tables", "figures", "report.html", "checkpoints", "tensorboard")
REQUIRED_COLUMNS = {
    "verdicts": "hypothesis task arm baseline metric effect ci_low ci_high p_value seeds diverged verdict "
    "paper_says",
    "methods": "task method metric mean ci_low ci_high seeds selected_by recommended",
    "trials": "key task method arms stage seed status steps seconds score",
}


@pytest.fixture(scope="module")
def special_run(tmp_path_factory):
    """The directory of a run whose hypotheses and classes have SPECIAL_NAMES."""
    directory = tmp_path_factory.mktemp("special")
    hypotheses = {name: {"claim": name, "vary": "toy.noise", "levels": [0.5, 0]} for name in SPECIAL_NAMES}
    study = write_study(directory, hypotheses=hypotheses)
    for path in (directory / "source.npz", directory / "target.npz"):
        np.savez(path, **np.load(path), class_names=SPECIAL_NAMES)
    publish_results(run_in_process(study, directory / "run", seeds=2, trials=0))
    return directory / "run"


@pytest.fixture
def page():
    """A page of an offline browser."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable).new_context(offline=True).new_page()


def copy_records(run_directory, destination):
    return shutil.copytree(run_directory, destination, ignore=shutil.ignore_patterns(*DERIVED_FILES))


def read_report_without_pngs(run_directory):
    return re.sub(r'data:image/png;base64,[^"]*', "PNG", (run_directory / "report.html").read_text())


def test_main_job_logs_verdicts_and_writes_main_tables(smoke):
    for name, columns in REQUIRED_COLUMNS.items():
        assert set(columns.split()) <= set(pd.read_csv(smoke.directory / f"tables/{name}.csv").columns)
    assert smoke.is_complete
    assert smoke.verdicts["hypothesis"].nunique() == 13
    assert {"constant", "source-only", "cyclic-gan (via-source)"} <= set(smoke.methods["method"])
    assert all(name in smoke.printed for name in smoke.verdicts["hypothesis"])
    assert "http://127.0.0.1:" in smoke.printed
    assert not any(noise in smoke.printed for noise in ("WARN", "INFO", "pid=", "Warning", "Trial "))


def test_effects_and_means_match_stored_predictions(smoke):
    test_size = smoke.manifest.tasks["roads"].sizes["target_test"]
    labels = smoke.run.get_labels("roads")["values"][:test_size]

    def compute_mse(arm, method):
        jobs = smoke.trials
        keys = jobs["key"][jobs["arms"].str.contains(f"joint-training/{arm}") & jobs["method"].eq(method)]
        predictions = np.array(
            [np.load(smoke.directory / f"outputs/{key}.npz")["target_test"] for key in keys]
        )
        return np.mean((predictions - labels) ** 2)

    gan_mse = compute_mse("cyclic-gan", "cyclic-gan")
    effect = smoke.verdicts.query("hypothesis == 'joint-training' and metric == 'mse'")["effect"].item()
    assert effect == pytest.approx(compute_mse("source-only-trained-on", "source-only") - gan_mse)
    table = smoke.methods.query("metric == 'mse'").set_index("method")
    assert table.loc["cyclic-gan", "mean"] == pytest.approx(gan_mse)
    assert table.loc["constant", "mean"] == pytest.approx(np.mean(labels**2))
    assert table["mean"].idxmin() == table["rank"].idxmin()


def test_report_rebuilds_tables_and_text_from_records(run_cli, smoke, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    copy = copy_records(smoke.directory, tmp_path / "moved")
    run_cli("report", copy)
    for path in (smoke.directory / "tables").iterdir():
        assert (copy / "tables" / path.name).read_bytes() == path.read_bytes(), path.name
    assert read_report_without_pngs(copy) == read_report_without_pngs(smoke.directory)


def test_report_rebuilds_identical_plots_from_records(run_cli, special_run, tmp_path):
    copy = copy_records(special_run, tmp_path / "moved")
    run_cli("report", copy)
    assert (copy / "report.html").read_bytes() == (special_run / "report.html").read_bytes()


def test_report_shows_arms_without_jobs_before_and_after_labels_arrive(run_cli, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    study, run = write_study(tmp_path, methods=["child"], hypotheses={}), tmp_path / "run"
    target = dict(np.load(tmp_path / "target.npz"))
    np.savez(tmp_path / "target.npz", images=target["images"])
    results = run_in_process(study, run, seeds=2, trials=0)
    assert [] in results.run.plan.arms[0].values()

    def assert_verdict_is(expected):
        verdict = pd.read_csv(run / "tables/verdicts.csv").squeeze()
        assert (verdict["verdict"], verdict["arm_steps"], verdict["baseline_steps"]) == (expected, 32, 32)
        assert not pd.read_csv(run / "tables/methods.csv")["method"].str.endswith(" steps").any()

    run_cli("report", run)
    assert_verdict_is("unmeasured")
    pd.Series(target["labels"]).to_csv(tmp_path / "labels.csv", index_label="path", header=["label"])
    run_cli("score", run, "--labels", tmp_path / "labels.csv")
    assert_verdict_is("pending")


def test_special_names_are_escaped_in_csv_and_markdown(special_run):
    assert list(pd.read_csv(special_run / "tables/verdicts.csv")["hypothesis"]) == [
        *SPECIAL_NAMES[:2],
        "'=1+1",
    ]
    markdown = (special_run / "tables/verdicts.md").read_text()
    assert "<script>" not in markdown
    assert r"a\_b &amp; 5% \$x" in markdown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_latex_table_compiles(special_run, smoke, tmp_path):
    paths = [*special_run.glob("tables/*.tex"), *smoke.directory.glob("tables/*.tex")]
    body = "\\clearpage\n".join(path.read_text() for path in paths)
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert process.returncode == 0, process.stdout[-1000:]


def test_report_opens_offline_on_wide_and_narrow_screens(page, special_run, smoke):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto((smoke.directory / "report.html").as_uri())
    assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.images.length") > 40
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.locator("#summary").bounding_box()["height"] < page.viewport_size["height"]
    assert all(
        text in page.inner_text("#summary") for text in ("Recommended model", "adaptation", "Budget smoke")
    )
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.goto((special_run / "report.html").as_uri())
    assert page.locator("script").count() == 0
    assert all(name in page.inner_text("#summary") for name in SPECIAL_NAMES)


def test_labelling_page_saves_a_table_that_run_can_read(page, run_cli, special_run, tmp_path):
    html_name, _, formula_name = SPECIAL_NAMES
    run = shutil.copytree(special_run, tmp_path / "run")
    run_cli("suggest", run, "--count", 5, "--out", tmp_path / "request.csv")

    page.goto((tmp_path / "request.html").as_uri())
    page.get_by_role("button", name=html_name).first.click()
    for key in ("1", "ArrowLeft", "0", " "):
        page.keyboard.press(key)
    page.reload()
    assert page.inner_text("#progress") == "2 of 5 labelled"
    assert page.title().startswith("Label 5")
    page.set_viewport_size({"width": 390, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_role("button", name=formula_name).first.click()
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "request.csv"
    saved_path = tmp_path / "saved.csv"
    download.value.save_as(saved_path)

    table = pd.read_csv(saved_path, keep_default_na=False)
    assert table["path"].equals(pd.read_csv(tmp_path / "request.csv")["path"])
    assert list(table["label"]) == [html_name, "none of these", "", f"'{formula_name}", ""]
    paths = [str(path) for path in table["path"]]
    rows = read_label_table(saved_path, paths, TASK_TYPES["classification"], SPECIAL_NAMES).rows
    assert [row.label for row in rows] == [html_name, "none of these", None, formula_name, None]


def test_tensorboard_has_curves_frames_and_hparams_under_readable_names(smoke):
    (directory,) = (smoke.directory / "tensorboard/roads/cyclic-gan/confirm").glob("seed 1 *")
    events = EventAccumulator(str(directory)).Reload()
    curve = smoke.run.records[smoke.run.plan.methods["roads"]["cyclic-gan"][0]].curve
    logged_distances = [event.value for event in events.Scalars("distance")]
    assert logged_distances == pytest.approx([evaluation["distance"] for evaluation in curve])
    assert events.Tags()["images"]
    assert events.PluginTagToContent("hparams")


def test_each_notebook_shows_a_table_and_a_plot(smoke, monkeypatch):
    monkeypatch.setenv("SWEEP_RUNS", str(smoke.directory))
    notebooks = {path.stem: nbformat.read(path, 4) for path in (ROOT / "analysis/notebooks").glob("*.ipynb")}
    assert notebooks.keys() == {"verdicts", "methods", "selection"}
    # One kernel runs them all, to import the libraries once. Its namespace is cleared in between.
    combined = nbformat.v4.new_notebook()
    for notebook in notebooks.values():
        combined.cells += [nbformat.v4.new_code_cell("%reset -f"), *notebook.cells]
    nbclient.NotebookClient(combined, timeout=120, kernel_name="python3").execute()
    for name, notebook in notebooks.items():
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        mime_types = {mime_type for output in outputs for mime_type in output.get("data", {})}
        assert {"image/png", "text/html"} <= mime_types, name
