"""Read and write the files under benchmarks/results/, which hold every measured figure in the docs."""

import platform
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from sweep import __version__

RESULTS_DIRECTORY = Path(__file__).with_name("results")


@dataclass(frozen=True)
class Table:
    """A table of formatted cells. Its string form is Markdown."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def select(self, *columns: str) -> "Table":
        """Return the table with only `columns`, in that order."""
        indices = [self.columns.index(column) for column in columns]
        return Table(columns, [[row[index] for index in indices] for row in self.rows])

    def where(self, column: str, *values: str) -> "Table":
        """Return the rows whose cell in `column` is one of `values`.

        Raises:
            ValueError: If one of `values` matches no row.
        """
        index = self.columns.index(column)
        missing_values = set(values) - {row[index] for row in self.rows}
        if missing_values:
            raise ValueError(f"no row has {column} in {sorted(missing_values)}")
        return Table(self.columns, [row for row in self.rows if row[index] in values])

    def count(self, column: str | None = None, value: str = "") -> int:
        """Return the number of rows, or of those whose cell in `column` is `value`."""
        if column is None:
            return len(self.rows)
        return sum(cell == value for (cell,) in self.select(column).rows)

    def __str__(self) -> str:
        rows = [self.columns, ["---"] * len(self.columns), *self.rows]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def parse_markdown_table(text: str) -> Table:
    """Return the first table in the Markdown `text`."""
    first_paragraph = text[text.index("|") :].split("\n\n")[0]
    header, _, *rows = (
        [cell.strip() for cell in line.strip()[1:-1].split("|")] for line in first_paragraph.splitlines()
    )
    return Table(header, rows)


def read_result(path: Path) -> dict[str, Table | str]:
    """Return a result file's tables and values by name, and a sentence on their origin as `provenance`."""
    content = yaml.safe_load(path.read_text(encoding="utf-8"))
    tables = {name: Table(header, rows) for name, (header, *rows) in content["tables"].items()}
    # A transcribed file names the commit that first recorded its figures, since the measured one is unknown.
    commit_label = "recorded in" if content.get("is_transcribed") else "commit"
    provenance = (
        f"*Measured with `{content['command']}` on {content['hardware']}; "
        f"version {content['version']}, {commit_label} {content['commit']}.*"
    )
    return {**tables, **content.get("values", {}), "provenance": provenance}


def write_result(
    name: str,
    command: str,
    tables: Mapping[str, Iterable[Sequence[object]]],
    *,
    directory: Path = RESULTS_DIRECTORY,
    **fields: object,
) -> Path:
    """Write the result file `name`.yaml, and return its path.

    Args:
        name: The name by which the docs refer to the file.
        command: The command that made the measurement.
        tables: By name, a header row followed by the data rows. Cells are stored as strings, so format them first.
        directory: The output directory.
        **fields: `values`, a mapping of single figures; and `commit`, `version` or `hardware`, if they are not
            those of this checkout and machine.
    """
    content = {
        "command": command,
        "commit": fields.get("commit") or get_current_commit(),
        "version": __version__,
        "hardware": describe_hardware(),
        **fields,
        "tables": {key: [[str(cell) for cell in row] for row in rows] for key, rows in tables.items()},
    }
    path = directory / f"{name}.yaml"
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1000)
    path.write_text(text, encoding="utf-8")
    return path


def get_current_commit() -> str:
    """Return the abbreviated hash of HEAD, with the suffix -dirty if a tracked file has changed."""
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True).strip()


def get_processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def describe_hardware() -> str:
    return f"{psutil.cpu_count()} CPU cores ({get_processor_name()})"
