"""A YAML loader with limits on size and depth, so that no small file takes long to parse."""

import re
import unicodedata
from collections.abc import Hashable
from itertools import chain
from typing import Any, NamedTuple

import yaml

MAX_BYTES = 1 << 20
MAX_VALUES = 50_000
MAX_DEPTH = 32
MAX_NUMBER_LENGTH = 100

_UNICODE_SPACE = r"[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
_MISPLACED_UNICODE_SPACE = re.compile(rf"(?:^-?|:|\n *)({_UNICODE_SPACE})|({_UNICODE_SPACE})$")
"""A non-ASCII space that was meant as indentation or as a separator, but that YAML parses as text."""


def load_yaml(text: str | bytes) -> Any:
    """Parse `text` with YAML's safe loader.

    Raises:
        yaml.YAMLError: If `text` is invalid, has a duplicate key, or exceeds one of this module's limits.
    """
    try:
        return yaml.load(text, _LimitedLoader)
    except (OverflowError, ValueError) as error:  # For example, the escapes \U99999999 and \ud800.
        raise yaml.MarkedYAMLError(problem="an escape sequence or a number is out of range") from error


class _NodeSize(NamedTuple):
    """The size of a node after its aliases are expanded."""

    byte_count: int
    value_count: int
    depth: int


class _LimitedLoader(yaml.SafeLoader):
    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._node_sizes: dict[yaml.Node, _NodeSize] = {}
        self._depth = 0

    def scan_plain(self) -> yaml.ScalarToken:
        start = self.get_mark()
        token: Any = super().scan_plain()
        text = self.buffer[start.pointer : token.end_mark.pointer]
        if match := _MISPLACED_UNICODE_SPACE.search(text):
            space = match[1] or match[2]
            line = start.line + text.count("\n", 0, match.end())
            raise _build_error(
                f"it has a {unicodedata.name(space).lower()} (U+{ord(space):04X}); type a plain space",
                yaml.Mark(start.name, index=0, line=line, column=0, buffer=None, pointer=0),
            )
        return token

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        mark = self.peek_event().start_mark
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _build_error(f"nested more than {MAX_DEPTH} levels deep", mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            if node not in self._node_sizes:
                raise _build_error("recursive alias: it is inside the node that it refers to", mark)
            return node
        size = self._node_sizes[node] = self._measure_node(node)
        if size.depth > MAX_DEPTH:
            raise _build_error(f"nested more than {MAX_DEPTH} levels deep after expanding aliases", mark)
        if size.byte_count > MAX_BYTES or max(size.value_count, len(self._node_sizes)) > MAX_VALUES:
            raise _build_error(f"more than 1 MB or {MAX_VALUES:,} values after expanding aliases", mark)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        type_name = node.tag.rpartition(":")[2]
        if type_name in ("int", "float") and len(node.value) > MAX_NUMBER_LENGTH:
            raise _build_error(f"number longer than {MAX_NUMBER_LENGTH} characters", node.start_mark)
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError) as error:  # For example, 2024-13-01.
            raise _build_error(f"invalid {type_name}", node.start_mark) from error

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        if isinstance(node, yaml.MappingNode):  # An explicit !!map tag can be put on any node.
            _check_unique_keys(node)
        return super().construct_mapping(node, deep)

    def _measure_node(self, node: yaml.Node) -> _NodeSize:
        if isinstance(node, yaml.ScalarNode):
            return _NodeSize(byte_count=len(node.value.encode()), value_count=1, depth=1)
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes = [self._node_sizes[child] for child in children]
        return _NodeSize(
            byte_count=sum(size.byte_count for size in sizes),
            value_count=1 + sum(size.value_count for size in sizes),
            depth=1 + max((size.depth for size in sizes), default=0),
        )


def _check_unique_keys(node: yaml.MappingNode) -> None:
    seen_keys = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen_keys:
                raise _build_error(f"duplicate key {key.value!r}", key.start_mark)
            seen_keys.add(key.value)


def _build_error(problem: str, mark: yaml.Mark) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
