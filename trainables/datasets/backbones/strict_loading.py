"""Check that a weights file matches a network: timm loads with `strict=False` when it drops a head."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from search_spaces.errors import BadInput
from search_spaces.text import format_list


@dataclass
class KeyMismatch:
    """The result of a `load_state_dict` call."""

    missing: Sequence[str] = field(default_factory=list)
    unexpected: Sequence[str] = field(default_factory=list)

    def check(self, ignored_modules: Collection[str] = ()) -> None:
        """Raise BadInput if a key is missing, or unexpected and outside the top-level `ignored_modules`."""
        unexpected = [key for key in self.unexpected if key.partition(".")[0] not in ignored_modules]
        problems = [
            f"{len(keys)} {category} ({format_list(keys, 3)})"
            for category, keys in (("missing", self.missing), ("unexpected", unexpected))
            if keys
        ]
        if problems:
            raise BadInput(f"the keys of the weights do not match the network: {' and '.join(problems)}")


@contextmanager
def record_key_mismatch() -> Iterator[KeyMismatch]:
    """Yield the result of the last `load_state_dict` call on a module that is constructed in this context."""
    mismatch = KeyMismatch()

    def record_result(module: nn.Module, result: Any) -> None:
        mismatch.missing, mismatch.unexpected = result.missing_keys, result.unexpected_keys

    def register_hook(parent: nn.Module, name: str, child: nn.Module | None) -> None:
        parent.register_load_state_dict_post_hook(record_result)

    with register_module_module_registration_hook(register_hook):
        yield mismatch
