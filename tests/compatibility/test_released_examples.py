"""The examples in the docs of earlier releases run unchanged."""

from pathlib import Path

import pytest

from tests.support.examples import ExampleRunner, write_images

RELEASES = Path(__file__).with_name("releases")
EXPECTED_EXAMPLE_COUNTS = {"0.1.0.md": 4, "0.2.0-readme.md": 5, "0.2.0-docs.md": 18}


@pytest.mark.parametrize("page", EXPECTED_EXAMPLE_COUNTS)
def test_released_examples_run(tmp_path, run_cli, monkeypatch, page):
    for directory in ("photos/studio", "pacs/photo"):
        write_images(tmp_path / directory, 100, is_labelled=True)
    for directory, count in (("photos/field", 200), ("sketches", 320), ("photos/new", 20)):
        write_images(tmp_path / directory, count, is_labelled=False)
    runner = ExampleRunner(tmp_path, run_cli, monkeypatch)
    runner.run_page(RELEASES / page)
    assert runner.executed_count == EXPECTED_EXAMPLE_COUNTS[page]
