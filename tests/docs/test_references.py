"""The code and the reference pages agree."""

import re
import runpy

import jsonschema
import pytest
import yaml
from markdown import Markdown

import analysis
from tests.support.helpers import ROOT, STORED

CITED_PATH = re.compile(r"\bdocs/([\w/-]+\.\w+)(?:#([\w-]+))?")
SOURCE_DIRECTORIES = ("analysis", "benchmarks", "deploy", "search_spaces", "sweep", "trainables")
SOURCE_SUFFIXES = (".py", ".jinja", ".yaml", ".ipynb", ".sbatch")


def read_anchors(page):
    html = Markdown(extensions=["toc", "fenced_code"]).convert(page.read_text(encoding="utf-8"))
    return re.findall(r'<h\d id="([^"]+)"', html)


def list_source_files():
    paths = (path for name in SOURCE_DIRECTORIES for path in (ROOT / name).rglob("*"))
    return [path for path in paths if path.suffix in SOURCE_SUFFIXES and ".venv" not in path.parts]


def test_cited_pages_and_anchors_exist():
    citations = [
        (path.relative_to(ROOT), ROOT / "docs" / page, anchor)
        for path in list_source_files()
        for page, anchor in CITED_PATH.findall(path.read_text(encoding="utf-8"))
    ]
    broken_citations = [
        f"{path}: {page.relative_to(ROOT)} {anchor}"
        for path, page, anchor in citations
        if not page.exists() or (anchor and anchor not in read_anchors(page))
    ]
    assert citations
    assert broken_citations == []


def test_table_reference_describes_every_column():
    results = analysis.load(STORED / "format-2-two-tasks/run")
    sections = re.split(
        r"^## ", (ROOT / "docs/reference/tables.md").read_text(encoding="utf-8"), flags=re.MULTILINE
    )
    for table in ("verdicts", "methods", "trials", "searches", "winners"):
        (section,) = (section for section in sections if section.startswith(f"`{table}`"))
        assert [column for column in getattr(results, table) if f"`{column}`" not in section] == [], table


@pytest.fixture(scope="module")
def validator():
    schema = runpy.run_path(str(ROOT / "docs/site_hooks/reference.py"))["build_study_schema"]()
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_schema_accepts_built_in_and_example_studies(validator):
    for path in [*(ROOT / "search_spaces/studies").glob("*.yaml"), ROOT / "docs/examples/study.yaml"]:
        validator.validate(yaml.safe_load(path.read_text(encoding="utf-8")))


def test_schema_rejects_unknown_key(validator):
    assert not validator.is_valid({"methods": ["coral"], "hypothesis": {}})
