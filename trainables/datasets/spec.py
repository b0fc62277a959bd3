"""`DatasetSpec`: the string `PATH,OPTION=VALUE,...` that names a dataset and says how to read it."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from search_spaces.errors import BadInput


class OptionSyntax(NamedTuple):
    """The values that an option accepts, as a regular expression and as text for error messages."""

    pattern: str
    description: str


_NUMBER = r"-?\d{1,20}(\.\d+)?"
OPTIONS = {
    "table": OptionSyntax(".+", "a table name, a glob pattern or none"),
    "images": OptionSyntax(".+", "a directory"),
    "path": OptionSyntax(".+", "a column"),
    "label": OptionSyntax(".+", "a column, one-hot, folders or none"),
    "split": OptionSyntax(".+", "a column or none"),
    "group": OptionSyntax(".+", "a column or none"),
    "rows": OptionSyntax("all|.+:.*", "COLUMN:VALUE or all"),
    "blank": OptionSyntax(".+", "a value that marks a missing label"),
    "type": OptionSyntax("classes|numbers", "classes or numbers"),
    "unit": OptionSyntax(
        r"radians|degrees|(?=.*[1-9])\d{1,3}(\.\d+)?", "radians, degrees, or the number of degrees per unit"
    ),
    "positive": OptionSyntax("left|right", "left or right"),
    "encoding": OptionSyntax(r"[\w-]+", "the name of a text encoding"),
    "unlisted": OptionSyntax("keep|skip", "keep or skip"),
    "level": OptionSyntax("[1-9]", "a depth from 1 to 9"),
    "spelling": OptionSyntax("exact|loose", "exact or loose"),
    "class": OptionSyntax(".+", "a class whose name looks like a missing label, such as NA"),
    "rename": OptionSyntax(".+:.+", "OLD:NEW"),
    "combinations": OptionSyntax("keep", "keep"),
    "masks": OptionSyntax("keep|skip", "keep or skip"),
    "range": OptionSyntax(f"{_NUMBER}:{_NUMBER}", "BLACK:WHITE, such as 0:4095"),
    "bands": OptionSyntax(
        r"[1-9]\d{0,3}((:[1-9]\d{0,3}){2})?", "one band number, or three as RED:GREEN:BLUE"
    ),
    "alpha": OptionSyntax("white|black", "white or black"),
    "names": OptionSyntax("current|previous", "current or previous"),
    "skip": OptionSyntax(".+", "a file, a directory or a glob pattern"),
    "unreadable": OptionSyntax("skip", "skip"),
    "unlabelled": OptionSyntax("skip", "skip"),
}
COMMON_OPTIONS = (
    *("label", "split", "spelling", "rename", "combinations"),
    *("range", "bands", "alpha", "skip", "unreadable", "unlabelled"),
)
"""The options that every layout accepts."""
MAX_SUGGESTIONS = 8


class AmbiguousDatasetError(BadInput):
    """A dataset can be read in several ways, and an option must select one.

    Args:
        problem: What is ambiguous, without a final period.
        choices: The options that resolve it, such as `label=none`. Each maps to a phrase that describes
            its effect, or to "" if the effect is obvious.
    """

    def __init__(self, problem: str, choices: Mapping[str, str]) -> None:
        self.problem = problem
        self.choices = choices
        super().__init__(self.format_message("PATH"))

    def __reduce__(self) -> tuple[type["AmbiguousDatasetError"], tuple[str, Mapping[str, str]]]:
        # The default calls the constructor with `args`, so the error could not leave a process pool.
        return AmbiguousDatasetError, (self.problem, self.choices)

    def format_message(self, spec_text: str) -> str:
        """Return the problem, then each choice appended to `spec_text` and quoted for a shell."""
        suggestions = []
        for option, effect in self.choices.items():
            argument = shlex.quote(f"{spec_text},{option}")
            suggestions.append(f"{argument} {effect}".strip())
        if len(suggestions) > MAX_SUGGESTIONS:
            suggestions = [*suggestions[: MAX_SUGGESTIONS - 2], "similar", suggestions[-1]]
        return f"{self.problem}. Give {', or '.join(suggestions)}"


@dataclass(frozen=True)
class DatasetSpec:
    """A dataset's location and reading options. `spec["label"]` is an option's last value, or "".

    Attributes:
        location: A path or the name of a built-in dataset.
        options: Pairs of name and value, in the order given. A name may occur several times.
    """

    location: str = "PATH"
    options: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `PATH,OPTION=VALUE,...`. The path ends at the first known option, so it may contain commas.

        Raises:
            BadInput: If a later option is unknown, or a value is invalid.
        """
        location, *remainder = re.split(f",(?=(?:{'|'.join(OPTIONS)})=)", text, maxsplit=1)
        assignments = re.split(",(?=[a-z]+=)", remainder[0]) if remainder else []
        options = []
        for assignment in assignments:
            name, value = assignment.split("=", 1)
            validate_option(name, value)
            options.append((name, value))
        return cls(location, tuple(options))

    def __str__(self) -> str:
        return ",".join([self.location, *(f"{name}={value}" for name, value in self.options)])

    def __getitem__(self, name: str) -> str:
        return dict(self.options).get(name, "")

    def get_all(self, name: str) -> list[str]:
        """Return every value of a repeatable option."""
        return [value for option_name, value in self.options if option_name == name]

    def with_location(self, location: object) -> Self:
        """Return a spec with the same options for `str(location)`."""
        return replace(self, location=str(location))

    def is_skipped(self, relative_path: str) -> bool:
        """Return whether `skip=` matches `relative_path` or one of its parent directories."""
        return any(
            f"{relative_path}/".startswith(f"{pattern.rstrip('/')}/")
            or fnmatchcase(relative_path, pattern)
            or fnmatchcase(relative_path, f"{pattern}/*")
            for pattern in self.get_all("skip")
        )

    def check_options(self, layout_name: str, *supported_options: str) -> None:
        """Reject options that would have no effect.

        Args:
            layout_name: How the dataset is read, for the error message.
            *supported_options: The options that the layout accepts besides `COMMON_OPTIONS`.

        Raises:
            BadInput: If the spec has any other option.
        """
        for name, _ in self.options:
            if name not in (*supported_options, *COMMON_OPTIONS):
                raise BadInput(f"{name}= does not apply to {self.location}, which is read as {layout_name}")

    @contextmanager
    def suggest_options(self) -> Iterator[None]:
        """Make an `AmbiguousDatasetError` raised in this context suggest this spec in place of `PATH`."""
        try:
            yield
        except AmbiguousDatasetError as error:
            error.args = (error.format_message(str(self)),)
            raise


def validate_option(name: str, value: str) -> None:
    """Raise BadInput unless `name` is in `OPTIONS` and `value` matches its syntax."""
    if name not in OPTIONS:
        # Two matches, since a typo such as `lable` is equally close to `label` and `table`.
        suggestions = get_close_matches(name, OPTIONS, n=2) or OPTIONS
        raise BadInput(f"unknown option {name}=; try {', '.join(suggestions)}")
    syntax = OPTIONS[name]
    if not re.fullmatch(syntax.pattern, value, re.DOTALL):
        raise BadInput(f"{name}= takes {syntax.description}, not {value!r}")
