"""Measured figures come from the result files."""

import shutil

import jinja2
import pytest

import analysis
from benchmarks.figures import fill_regions, find_stale_pages, read_results
from benchmarks.record_run import record_run
from benchmarks.result_files import write_result
from tests.support.helpers import STORED
from tests.support.plots import skip_plot_rendering


@pytest.fixture
def results(tmp_path):
    tables = {"accuracy": [["method", "mean", "seeds"], ["coral", 0.5, 6], ["adda", 0.75, 12]]}
    write_result("demo", "make demo", tables, directory=tmp_path, commit="1234567", values={"minutes": 3})
    return read_results(tmp_path)


def test_pages_match_result_files():
    assert not list(find_stale_pages()), "run `make figures`"


def test_inline_region_is_replaced(results):
    template = "It takes <!-- figure: demo.minutes -->{}<!-- end --> minutes."
    assert fill_regions(template.format(99), results) == template.format(3)


def test_block_region_gets_filtered_table(results):
    marker = '<!-- figure: demo.accuracy.where("method", "adda").select("mean") -->'
    expected = f"{marker}\n\n| mean |\n| --- |\n| 0.75 |\n\n<!-- end -->"
    assert fill_regions(f"{marker}<!-- end -->", results) == expected
    assert fill_regions(expected, results) == expected


def test_provenance_names_command_and_commit(results):
    text = fill_regions("<!-- figure: demo.provenance --><!-- end -->", results)
    assert "`make demo`" in text and "commit 1234567" in text and "CPU cores" in text


@pytest.mark.parametrize(
    ("expression", "error"),
    [("demo.speed", jinja2.UndefinedError), ('demo.accuracy.where("method", "dann")', ValueError)],
)
def test_missing_figure_raises(results, expression, error):
    with pytest.raises(error):
        fill_regions(f"<!-- figure: {expression} --><!-- end -->", results)


def test_record_run_copies_tables_and_command(tmp_path, run_cli, monkeypatch):
    skip_plot_rendering(monkeypatch)
    run_directory = shutil.copytree(STORED / "format-2-two-tasks/run", tmp_path / "run")
    run_cli("report", run_directory)
    record_run(run_directory, "stored", commit="1234567", minutes=1, directory=tmp_path)

    result, expected = read_results(tmp_path)["stored"], analysis.load(run_directory)
    assert result["verdicts"].select("verdict").rows == [
        [verdict] for verdict in expected.verdicts["verdict"]
    ]
    assert expected.manifest.command in result["provenance"]
