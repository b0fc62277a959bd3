"""Finding, parsing and validating study and budget files."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, TypeAdapter, ValidationError

from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.safe_yaml import MAX_BYTES, load_yaml
from search_spaces.schema import Budget, Study

ModelT = TypeVar("ModelT", bound=BaseModel)

BUILTIN_STUDIES = {path.stem: path for path in sorted((Path(__file__).parent / "studies").glob("*.yaml"))}


def find_study(name: str) -> Path:
    """Return the file of the built-in study `name`, or else `name` as a path.

    Raises:
        BadInput: If `name` is neither a built-in study nor an existing file.
    """
    if name in BUILTIN_STUDIES:
        return BUILTIN_STUDIES[name]
    if Path(name).is_file():
        return Path(name)
    if name.lower().endswith((".yaml", ".yml")):
        raise BadInput(f"there is no study file {name}")
    raise UnknownNameError("study", name, BUILTIN_STUDIES)


def read_study(path: Path) -> Study:
    """Return the study in the YAML file `path`, including what it borrows from built-in studies.

    Raises:
        BadInput: If the file is unreadable or is not a valid study.
    """
    content = _read_yaml(path)
    if content is None:
        raise BadInput(f"{path} is empty; a study needs `methods` or `hypotheses`")
    if not isinstance(content, dict):
        raise BadInput(f"{path} must be a mapping, such as `methods: [coral]`, not {content!r:.80}")
    return _add_borrowed_sections(validate_model(Study, content, prefix=f"{path}: "))


@cache
def read_budgets() -> Mapping[str, Budget]:
    """Return the built-in budgets by name."""
    content = _read_yaml(Path(__file__).with_name("budgets.yaml"))
    return TypeAdapter(dict[str, Budget]).validate_python(content)


def validate_model(model: type[ModelT], values: Mapping[str, Any], prefix: str = "") -> ModelT:
    """Return `model` built from the user's `values`.

    Raises:
        BadInput: If validation fails. The message starts with `prefix`.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise BadInput(prefix + format_validation_error(error)) from error


def format_validation_error(error: ValidationError) -> str:
    """Return one line with the location, the reason and the value of the first validation failure."""
    failures = error.errors()
    # A value that matches no member of a union fails once for each. Our own errors are the most specific.
    failure = next((failure for failure in failures if failure["type"] == "value_error"), failures[0])
    # pydantic adds the names of union members, such as "list[str]", to the location.
    location = ".".join(str(part) for part in failure["loc"] if set("[]").isdisjoint(str(part)))
    message = failure["msg"].removeprefix("Value error, ")
    if failure["type"] not in ("value_error", "missing"):
        message = f"{message[0].lower()}{message[1:]}, not {failure['input']!r:.80}"
    return f"{location}: {message}" if location else message


def _add_borrowed_sections(study: Study) -> Study:
    hypotheses = {}
    published = list(study.published)
    for study_name, names in study.borrow.items():
        if study_name not in BUILTIN_STUDIES:
            raise UnknownNameError("study to borrow from:", study_name, BUILTIN_STUDIES)
        builtin_study = read_study(BUILTIN_STUDIES[study_name])
        for name in names:
            if name == "published":
                published += builtin_study.published
            elif name in builtin_study.hypotheses:
                hypotheses[name] = builtin_study.hypotheses[name]
            else:
                raise UnknownNameError(f"hypothesis of {study_name}:", name, builtin_study.hypotheses)
    return study.model_copy(update={"hypotheses": hypotheses | study.hypotheses, "published": published})


def _read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path} is larger than 1 MB, the limit for a study")
        return load_yaml(path.read_bytes())
    except PermissionError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        is_tab = (error.problem or "").startswith("found character '\\t'")
        problem = "it has a tab where YAML allows only spaces" if is_tab else error.problem
        raise BadInput(f"{path}{line}: {problem}") from error
    except yaml.YAMLError as error:
        raise BadInput(f"{path} is not UTF-8 text") from error
