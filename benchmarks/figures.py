"""Fill the marked regions of the Markdown files from benchmarks/results/: `python -m benchmarks.figures`.

A region has the form `<!-- figure: EXPRESSION -->text<!-- end -->`. EXPRESSION is a Jinja expression in which each
result file is a variable, such as `labels.accuracy.select("data set", "no labels")`. A region that starts a line
becomes a paragraph of its own.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import jinja2

from benchmarks.result_files import RESULTS_DIRECTORY, read_result

ROOT = Path(__file__).parent.parent
REGION = re.compile(
    r"(?P<line_start>^)?(?P<marker><!-- figure: (?P<expression>.+?) -->).*?<!-- end -->",
    re.DOTALL | re.MULTILINE,
)


def read_results(directory: Path = RESULTS_DIRECTORY) -> dict[str, object]:
    return {path.stem: read_result(path) for path in directory.glob("*.yaml")}


def fill_regions(markdown: str, results: Mapping[str, object]) -> str:
    """Return `markdown` with each region's text computed from `results`.

    Raises:
        jinja2.UndefinedError: If an expression names a result file, table or value that does not exist.
    """
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)

    def render_region(match: re.Match[str]) -> str:
        text = environment.from_string("{{ " + match["expression"] + " }}").render(results)
        separator = "" if match["line_start"] is None else "\n\n"
        return separator.join([match["marker"], text, "<!-- end -->"])

    return REGION.sub(render_region, markdown)


def find_stale_pages() -> dict[Path, str]:
    """Return the up-to-date text of each page whose figures differ from the result files."""
    results = read_results()
    stale_pages = {}
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        text = path.read_text(encoding="utf-8")
        filled_text = fill_regions(text, results)
        if filled_text != text:
            stale_pages[path] = filled_text
    return stale_pages


def update_pages() -> None:
    for path, text in find_stale_pages().items():
        path.write_text(text, encoding="utf-8")
        print(f"Updated {path.relative_to(ROOT)}")


if __name__ == "__main__":
    update_pages()
