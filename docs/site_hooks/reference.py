"""MkDocs hook: generate the reference from the code.

A comment `<!-- generate: NAME -->` in a page is replaced by the output of `GENERATORS[NAME]`.
"""

import html
import json
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from pydantic import BaseModel

from search_spaces.schema import Study
from sweep.cli.app import app
from trainables.data.settings import DataSettings
from trainables.datasets.settings import InputSettings
from trainables.method import Settings
from trainables.registry import METHODS

MARKER = re.compile(r"<!-- generate: (\w+) -->")
DOCSTRING_DIRECTIVE = """::: {}
    options:
      members: false
      merge_init_into_class: false
      show_bases: false
      show_root_heading: false
      show_root_toc_entry: false"""
Schema = Mapping[str, Any]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    content = json.dumps(build_study_schema(), indent=2, ensure_ascii=False)
    files.append(File.generated(config, "reference/study.schema.json", content=content))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return MARKER.sub(lambda match: GENERATORS[match[1]](), markdown)


def build_study_schema() -> Schema:
    """Return the JSON Schema of a study file."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Study.model_json_schema()}


def generate_commands() -> str:
    group: Any = typer.main.get_command(app)
    sections = ["## Global options", _format_parameters(group)]
    for name, command in group.commands.items():
        arguments = [
            _get_argument_name(parameter) if parameter.required else f"[{_get_argument_name(parameter)}]"
            for parameter in command.params
            if parameter.param_type_name == "argument"
        ]
        usage = " ".join(["sweep", name, *arguments, "[OPTIONS]"])
        sections += [
            f"## `sweep {name}`",
            command.help,
            f"```text\n{usage}\n```",
            _format_parameters(command),
        ]
    return "\n\n".join(sections)


def generate_method_settings() -> str:
    task_types = defaultdict(list)
    for task_type, methods in METHODS.items():
        for name, import_path in methods.items():
            task_types[name, import_path].append(task_type)
    sections = []
    for name, import_path in sorted(task_types):
        settings_class = pkgutil.resolve_name(import_path).settings_class
        sections += [
            f"### `{name}` ({', '.join(task_types[name, import_path])})",
            f"Class: `{import_path}`",
            DOCSTRING_DIRECTIVE.format(import_path.replace(":", ".")),
            _format_settings(settings_class, base=Settings),
        ]
    return "\n\n".join(sections)


def generate_study_keys() -> str:
    schema = build_study_schema()
    sections = ["[Download the schema](study.schema.json)"]
    for name, section in {"Study": schema, **schema["$defs"]}.items():
        if "properties" not in section:
            continue
        rows = [
            [
                f"`{key}`" + (" (required)" if key in section.get("required", []) else ""),
                _format_type(field),
                _require_description(f"{name}.{key}", field.get("description")),
            ]
            for key, field in section["properties"].items()
        ]
        sections += [
            f"### {name}",
            section.get("description", ""),
            _format_table(["key", "type", "meaning"], rows),
        ]
    return "\n\n".join(sections)


def _get_argument_name(argument: Any) -> str:
    return argument.metavar or argument.name.upper()


def _format_parameters(command: Any) -> str:
    rows = []
    for parameter in command.params:
        _require_description(f"{command.name} {parameter.name}", parameter.help)
        name, description = parameter.get_help_record(typer.Context(command))
        if parameter.param_type_name == "argument":
            name = _get_argument_name(parameter)
        rows.append([f"`{name}`", html.escape(description, quote=False)])
    return _format_table(["parameter", "meaning"], rows)


def _format_settings(model: type[BaseModel], base: type[BaseModel] = BaseModel) -> str:
    """Return a table of the fields that `model` adds to `base` or overrides."""
    inherited_fields = base.model_json_schema()["properties"] if base is not BaseModel else {}
    rows = [
        [
            f"`{name}`",
            f"`{json.dumps(field.get('default'))}`".replace('"', ""),
            _format_type(field),
            _format_search_range(field.get("search")),
            _require_description(f"{model.__name__}.{name}", field.get("description")),
        ]
        for name, field in model.model_json_schema()["properties"].items()
        if field != inherited_fields.get(name)
    ]
    return _format_table(["setting", "default", "type", "search range", "meaning"], rows) if rows else ""


def _format_search_range(search: Sequence[object] | Schema | None) -> str:
    if isinstance(search, Mapping):
        return f"{search['low']} to {search['high']}" + (", log" if search.get("log") else "")
    return ", ".join(f"`{json.dumps(choice)}`".replace('"', "") for choice in search or [])


def _format_type(field: Schema | Literal[True]) -> str:
    if field is True:  # JSON Schema's spelling of "anything".
        return "any value"
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in field:
        types = list(dict.fromkeys(_format_type(option) for option in field["anyOf"]))
        return "any value" if len(types) > 4 else " or ".join(types)
    if "enum" in field or "const" in field:
        return ", ".join(f"`{choice}`" for choice in field.get("enum", [field.get("const")]))
    if field["type"] == "array":
        return f"list of {_format_type(field.get('items') or field['prefixItems'][0])}"
    if field["type"] == "object":
        (value_schema,) = field.get("patternProperties", {}).values() or [field["additionalProperties"]]
        return f"map to {_format_type(value_schema)}"
    return field["type"]


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, without its empty columns."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    header, *body = zip(*columns, strict=True)
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _require_description(name: str, description: str | None) -> str:
    if not description:
        raise PluginError(f"{name} has no description")
    return " ".join(description.split())


GENERATORS = {
    "commands": generate_commands,
    "data_settings": lambda: _format_settings(DataSettings),
    "input_settings": lambda: _format_settings(InputSettings),
    "training_settings": lambda: _format_settings(Settings),
    "method_settings": generate_method_settings,
    "study_keys": generate_study_keys,
}
