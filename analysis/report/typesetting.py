"""Rendering a table as CSV, Markdown and LaTeX. A user's text is escaped in each format."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from analysis.report.formatting import MISSING
from search_spaces.markdown import escape_markdown

TABLE_SUFFIXES = ("csv", "md", "tex")
CSV_FORMULA_START = re.compile(r"[\s\x00-\x1f]*[=+@-]|[\t\r]")
CSV_PLAIN_NUMBER = re.compile(r"[+-]?[\d.]+")
CSV_NEEDS_QUOTES = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]|;\s*[=+@-]")
"""A control character, or a formula after a semicolon. Some spreadsheets start a new cell or row there."""
LATEX_ROWS_PER_FLOAT = 45
"""A float cannot be longer than a page."""
LATEX_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " ", "\r": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"−": "$-$", "–": "--", "×": r"$\times$", "±": r"$\pm$", "→": r"$\rightarrow$"}
    | {"λ": r"$\lambda$", "σ": r"$\sigma$"}
)


class Bold(str):
    """The text of a cell that is rendered in bold."""


def bold_if_best(text: str, rank: Any) -> str:
    """Return `text` as `Bold` if `rank`, which may be missing, is 1."""
    return Bold(text) if not pd.isna(rank) and rank == 1 else text


@dataclass(frozen=True)
class Table:
    """A table as data, and as formatted text.

    Attributes:
        name: The stem of its file names, and its LaTeX label.
        title: The first sentence of its caption, without a period.
        caption: The rest of its caption.
        frame: The data in full precision, for the CSV file.
        header: The column names of `rows`.
        rows: The formatted cells, for Markdown, LaTeX, HTML and the terminal.
        protocol: An optional paragraph on the experimental protocol, for the text of a paper.
    """

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    header: list[str]
    rows: list[list[str]]
    protocol: str = ""

    def select_columns(self, names: Sequence[str]) -> Self:
        """Return a copy with only those of the columns `names` that it has. `frame` is unchanged."""
        header = [name for name in names if name in self.header]
        indices = [self.header.index(name) for name in header]
        return replace(self, header=header, rows=[[row[index] for index in indices] for row in self.rows])

    def drop_rows(self, column: str, values: Collection[str]) -> Self:
        """Return a copy without the rows whose cell in `column` is one of `values`. `frame` is unchanged."""
        index = self.header.index(column)
        return replace(self, rows=[row for row in self.rows if row[index] not in values])

    def drop_missing(self, required_column: str) -> Self:
        """Return a copy without the rows that lack `required_column`, and without columns that are then empty."""
        table = self.drop_rows(required_column, [MISSING])
        nonempty_columns = [
            name
            for index, name in enumerate(table.header)
            if any(row[index] not in ("", MISSING) for row in table.rows)
        ]
        return table.select_columns(nonempty_columns)

    def render_files(self) -> dict[str, str]:
        """Return the content of its CSV, Markdown and LaTeX files, by file name."""
        contents = (to_csv(self.frame), self.to_markdown(), self.to_latex())
        return {f"{self.name}.{suffix}": text for suffix, text in zip(TABLE_SUFFIXES, contents, strict=True)}

    def to_markdown(self) -> str:
        separator = ["---"] * len(self.header)
        lines = [_format_markdown_row(row) for row in (self.header, separator, *self.rows)]
        lines += ["", f"{escape_markdown(self.title)}. {escape_markdown(self.caption)}"]
        if self.protocol:
            lines += ["", escape_markdown(self.protocol)]
        return "\n".join(lines) + "\n"

    def to_latex(self) -> str:
        """Return one booktabs float for every LATEX_ROWS_PER_FLOAT rows."""
        starts = range(0, max(len(self.rows), 1), LATEX_ROWS_PER_FLOAT)
        floats = [self._render_latex_float(start) for start in starts]
        text = "% Needs \\usepackage{booktabs}.\n" + "\\clearpage\n".join(floats)
        if self.protocol:
            text += f"% For the text: {escape_latex(self.protocol)}\n"
        return text

    def _render_latex_float(self, first_row: int) -> str:
        lines = [r"\begin{table}", r"\centering\footnotesize"]
        if first_row == 0:
            lines.append(rf"\caption{{{escape_latex(self.title)}. {escape_latex(self.caption)}}}")
            lines.append(rf"\label{{tab:{self.name}}}")
        else:
            lines.append(rf"\caption{{{escape_latex(self.title)}, continued.}}")
        alignments = "l" * len(self.header)
        lines += [
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            _format_latex_row(self.header),
            r"\midrule",
        ]
        lines += [_format_latex_row(row) for row in self.rows[first_row : first_row + LATEX_ROWS_PER_FLOAT]]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        return "\n".join(lines) + "\n"


def escape_latex(text: str) -> str:
    # TeX would join consecutive hyphens into a dash. NUL marks where `{}` goes once the braces are escaped.
    return re.sub("-(?=-)", "-\0", text).translate(LATEX_ESCAPES).replace("\0", "{}")


def escape_csv_formula(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. A bool becomes `true` or `false`."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, str) and CSV_FORMULA_START.match(cell) and not CSV_PLAIN_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def to_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV in which no cell is a formula, even for a spreadsheet that splits on `;` or tabs.

    A file name that is not valid UTF-8 must be in a column of dtype `object`. Its lone surrogates are kept.
    """
    header = [escape_csv_formula(name) for name in frame.columns]
    escaped = frame.set_axis(range(len(header)), axis="columns")  # Column names may repeat.
    texts = list(header)
    for index in escaped.columns:
        if escaped[index].dtype.kind not in "iuf":
            cells = [escape_csv_formula(cell) for cell in escaped[index]]
            escaped[index] = pd.Series(cells, index=escaped.index, dtype=object)
            texts += cells
    escaped.columns = pd.Index(header, dtype=object)
    # With minimal quoting, the csv module leaves a carriage return unquoted, and it then starts a new row.
    needs_quotes = any(isinstance(text, str) and CSV_NEEDS_QUOTES.search(text) for text in texts)
    quoting = csv.QUOTE_NONNUMERIC if needs_quotes else csv.QUOTE_MINIMAL
    return escaped.to_csv(index=False, lineterminator="\n", quoting=quoting)


def _format_markdown_row(cells: Sequence[str]) -> str:
    texts = [
        f"**{escape_markdown(cell)}**" if isinstance(cell, Bold) else escape_markdown(cell) for cell in cells
    ]
    return f"| {' | '.join(texts)} |"


def _format_latex_row(cells: Sequence[str]) -> str:
    texts = [
        rf"\textbf{{{escape_latex(cell)}}}" if isinstance(cell, Bold) else escape_latex(cell)
        for cell in cells
    ]
    return " & ".join(texts) + r" \\"
