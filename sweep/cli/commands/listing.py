"""`sweep list`: the built-in studies, methods and domains, or one method's settings."""

import logging
import sys
from typing import TYPE_CHECKING

from search_spaces.errors import UnknownNameError
from search_spaces.loader import BUILTIN_STUDIES, read_study
from sweep.config.options import RunOptions
from sweep.formatting import TextTable, format_search_space, format_value
from trainables.registry import DISTORTIONS, DOMAINS, METHODS, SCORES

if TYPE_CHECKING:
    from trainables.method import Method

logger = logging.getLogger(__name__)


def list_built_ins() -> None:
    """Show tables of the built-in studies, hypotheses, methods, domains and distortions."""
    studies = {name: read_study(path) for name, path in BUILTIN_STUDIES.items()}
    study_rows = [[name, study.description] for name, study in studies.items()]
    hypothesis_rows = [
        [name, study_name, hypothesis.claim]
        for study_name, study in studies.items()
        for name, hypothesis in study.hypotheses.items()
        if not any(name in borrowed_names for borrowed_names in study.borrow.values())
    ]
    method_rows = [
        [task_type, ", ".join(methods), ", ".join(SCORES[task_type])]
        for task_type, methods in METHODS.items()
    ]
    distortion_rows = [[name, f"{level:g}"] for name, level in DISTORTIONS.items()]
    logger.info(TextTable(["study", "description"], study_rows))
    logger.info(TextTable(["hypothesis", "study", "claim"], hypothesis_rows))
    logger.info(TextTable(["task type", "methods", "unsupervised validation metrics"], method_rows))
    logger.info(TextTable(["domain", "description"], DOMAINS.items()))
    logger.info(TextTable(["distortion, as DOMAIN+NAME:LEVEL", "default level"], distortion_rows))
    logger.info("`sweep list METHOD` shows a method's settings.")


def list_method_settings(name: str, study_name: str) -> None:
    """Show the settings of each method class that `name` refers to. It may differ between task types.

    Args:
        name: A built-in method, a method that the study defines, or an import path.
        study_name: A built-in study, or the path of a YAML file.

    Raises:
        BadInput: There is no such method or study.
    """
    # Imported here, since they load torch and `list_built_ins` does not need it.
    from sweep.config.study import load_study
    from trainables.method import load_method_class

    with load_study(RunOptions.from_arguments(study=study_name)) as study:
        task_types_by_path: dict[str, list[str]] = {}
        if ":" in name:
            task_types_by_path[name] = list(load_method_class(name).problems)
        else:
            for task_type, paths in study.method_paths.items():
                if name in paths:
                    task_types_by_path.setdefault(paths[name], []).append(task_type)
        if not task_types_by_path:
            choices = [method_name for paths in study.method_paths.values() for method_name in paths]
            raise UnknownNameError("method", name, choices)

        for path, task_types in task_types_by_path.items():
            method_class = load_method_class(path)
            title = f"{name}, for {' and '.join(task_types)}, is {path}."
            if method_class.starts_from:
                title += f" It starts from {' and '.join(method_class.starts_from)}."
            logger.info(title, extra={"style": "bold"})
            docstring = method_class.__doc__ or sys.modules[method_class.__module__].__doc__ or ""
            logger.info(docstring.strip().partition("\n")[0])
            logger.info(_tabulate_settings(method_class))
    logger.info(
        "A budget or a study may override these; `sweep run STUDY --dry-run` shows the resolved values."
    )


def _tabulate_settings(method_class: "type[Method]") -> TextTable:
    search_space = method_class.settings_class.get_search_space()
    rows = []
    for name, field in method_class.settings_class.model_fields.items():
        default = (
            "required" if field.is_required() else format_value(field.get_default(call_default_factory=True))
        )
        searched = format_search_space(search_space[name]) if name in search_space else ""
        rows.append([name, default, searched, field.description or ""])
    return TextTable(["setting", "default", "search space", "description"], rows)
