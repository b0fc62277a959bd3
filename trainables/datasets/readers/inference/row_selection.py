"""Stage 2: select rows by `rows=COLUMN:VALUE`, which a table of several domains requires."""

from collections import defaultdict

from search_spaces.text import format_list
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec

DOMAIN_HEADERS = ("domain", "domainid", "domainname", "domainlabel", "environment", "env")


def parse_row_filters(table: ImageTable, spec: DatasetSpec) -> dict[int, list[str]]:
    """Return the values of `rows=` by column. Raise BadInput for an unknown column."""
    values_by_column = defaultdict(list)
    for row_filter in spec.get_all("rows"):
        if row_filter != "all":
            title, _, value = row_filter.partition(":")
            values_by_column[table.resolve_title(title)].append(value)
    return values_by_column


def select_rows(table: ImageTable, spec: DatasetSpec) -> ImageTable:
    """Return the rows that have one of the requested values in every column that `rows=` names."""
    for column, values in parse_row_filters(table, spec).items():
        table = table.filter_rows(column, values)
    return table


def check_single_domain(table: ImageTable, spec: DatasetSpec, label_title: str) -> None:
    """Raise AmbiguousDatasetError if `rows=` is unset and a non-label column lists several domains."""
    if spec["rows"]:
        return
    for column in table.find_columns(DOMAIN_HEADERS):
        domains = table.rows[column].unique().tolist()
        title = table.get_title(column)
        if len(domains) > 1 and title != label_title:
            choices = {f"rows={title}:{domain}": "" for domain in domains}
            raise AmbiguousDatasetError(
                f"{table.source} contains {len(domains):,} domains: {format_list(domains)}",
                choices | {"rows=all": "to read them as one"},
            )
