"""The manual's examples run."""

import pytest

from tests.support.examples import ExampleRunner, read_code_blocks, write_images
from tests.support.helpers import ROOT

PAGE_SEQUENCES = {
    "readme": ["README.md"],
    "built-in-data": ["docs/getting-started.md", "docs/guides/results.md"],
    "own-images": [f"docs/guides/{name}.md" for name in ("own-images", "labels", "export", "debugging")],
    "studies": ["docs/guides/studies.md"],
    "custom-methods": ["docs/guides/custom-methods.md"],
}
"""A page uses the files that the earlier pages of its sequence wrote."""


@pytest.fixture
def runner(tmp_path, run_cli, monkeypatch):
    write_images(tmp_path / "photos/studio", 100, is_labelled=True)
    write_images(tmp_path / "photos/field", 100, is_labelled=False)
    write_images(tmp_path / "photos/new", 20, is_labelled=False)
    return ExampleRunner(tmp_path, run_cli, monkeypatch)


@pytest.mark.parametrize("sequence", PAGE_SEQUENCES)
def test_examples_run(runner, sequence):
    for page in PAGE_SEQUENCES[sequence]:
        previous_count = runner.executed_count
        runner.run_page(ROOT / page)
        assert runner.executed_count > previous_count, f"{page} has no runnable example"


def test_commands_on_other_pages_are_valid(runner):
    sequence_pages = {ROOT / page for pages in PAGE_SEQUENCES.values() for page in pages}
    for page in sorted({ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")} - sequence_pages):
        runner.run_page(page)


def test_guide_quotes_example_files_verbatim():
    blocks = {block.title: block.code for block in read_code_blocks(ROOT / "docs/guides/custom-methods.md")}
    for name in ("entropy.py", "study.yaml"):
        assert blocks[name] == (ROOT / "docs/examples" / name).read_text()
