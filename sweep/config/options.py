"""The options of one run, from the command line or from `sweep.run`."""

import shlex
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import yaml
from pydantic import Field, ValidationInfo, field_validator, model_validator

from search_spaces.errors import BadInput
from search_spaces.loader import find_study, validate_model
from search_spaces.redaction import remove_credentials
from search_spaces.safe_yaml import load_yaml
from search_spaces.schema import MAX_SEEDS, MAX_TRIALS, StrictModel

T = TypeVar("T")


class RunOptions(StrictModel):
    """The options of `sweep run`. Each field has the name of its command-line option."""

    study: str
    source: list[str] = Field([])
    """Several labelled domains are merged into one source."""
    target: str | None = None
    data: Path | None = None
    budget: str | None = None
    only: list[str] = Field([])
    seeds: int | None = Field(None, ge=2, le=MAX_SEEDS)
    max_seeds: int | None = Field(None, ge=2, le=MAX_SEEDS)
    trials: int | None = Field(None, ge=0, le=MAX_TRIALS)
    replicate: int = Field(0, ge=0, le=1_000_000)
    set: dict[str, Any] = Field({})
    labels: Path | None = None
    select_by: str | None = None
    out: str | None = None
    executor: Literal["tune", "in-process"] = "tune"
    address: str | None = None
    gpus_per_trial: float | None = Field(None, ge=0, le=1)
    no_images: bool = False
    dry_run: bool = False

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        """Validate the user's `arguments`.

        Raises:
            BadInput: If an argument is unknown or invalid, or the study does not exist.
        """
        options = validate_model(cls, arguments)
        find_study(options.study)
        return options

    def format_command(self) -> str:
        """Return the command line that reproduces these options, without the credentials of any URI."""
        arguments = ["python", "-m", "sweep", "run", self.study]
        for name, value in self.model_dump(exclude_defaults=True, exclude={"study", "dry_run"}).items():
            arguments += _format_option(name, value)
        return shlex.join(remove_credentials(argument) for argument in arguments)

    @field_validator("source", mode="before")
    @classmethod
    def _parse_sources(cls, value: Any) -> Any:
        if value is None:
            return []
        sources = value if isinstance(value, list | tuple) else [value]
        return [fspath(source) if isinstance(source, PathLike) else source for source in sources]

    @field_validator("target", "out", mode="before")
    @classmethod
    def _parse_location(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, list | tuple):
            value = get_single_value(f"--{info.field_name}", value)
        return fspath(value) if isinstance(value, PathLike) else value

    @field_validator("only", mode="before")
    @classmethod
    def _parse_names(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value

    @model_validator(mode="after")
    def _check_domains(self) -> Self:
        if bool(self.source) != (self.target is not None):
            raise BadInput("--source and --target go together; give both or neither")
        return self

    @model_validator(mode="after")
    def _check_executor(self) -> Self:
        if self.executor != "in-process":
            return self
        if self.address:
            raise BadInput(
                "--executor in-process trains on this machine, so it cannot be used with --address"
            )
        if self.gpus_per_trial and self.gpus_per_trial < 1:
            raise BadInput(
                "--executor in-process trains one job at a time, so --gpus-per-trial must be 0 or 1, "
                f"not {self.gpus_per_trial:g}"
            )
        return self


def get_single_value(option: str, values: Sequence[T]) -> T:
    """Return the only value of `option`, so that a repeated option never silently overrides an input.

    Raises:
        BadInput: If `values` does not have exactly one element.
    """
    if len(values) != 1:
        value_list = ", ".join(str(value) for value in values)
        raise BadInput(f"{option} was given {len(values)} times ({value_list}), and takes only one")
    return values[0]


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """Parse the `KEY=VALUE` arguments of `--set`. Each value is parsed as YAML.

    Raises:
        BadInput: If an argument has no `=`, or its value is invalid YAML.
    """
    values = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        message = f"--set takes KEY=VALUE, not {assignment[:200]}"
        if not separator:
            raise BadInput(message)
        try:
            values[key.strip()] = load_yaml(value)
        except yaml.YAMLError as error:
            raise BadInput(message) from error
    return values


def replace_options(command: str, values: Mapping[str, str]) -> str:
    """Return the command line `command` with each option in `values` set to its value, at the end."""
    arguments = []
    original_arguments = iter(shlex.split(command))
    for argument in original_arguments:
        if argument in values:
            next(original_arguments, None)  # Skips its value.
        else:
            arguments.append(argument)
    for option, value in values.items():
        arguments += [option, value]
    return shlex.join(arguments)


def _format_option(name: str, value: Any) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return [flag]
    if name == "set":
        values = [f"{key}={_format_yaml(setting)}" for key, setting in value.items()]
    elif name == "source":
        values = value
    elif name == "only":
        values = [",".join(value)]
    else:
        values = [str(value)]
    return [argument for text in values for argument in (flag, text)]


def _format_yaml(value: Any) -> str:
    # Dumped inside a list, because a bare scalar would get a document end marker.
    return yaml.safe_dump([value], default_flow_style=True, width=10_000).strip()[1:-1]
