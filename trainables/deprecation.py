"""Deprecated member names of `Method`, `Predictor` and `Probe`, which users' subclasses may still have."""

import warnings
from typing import TYPE_CHECKING, Any

from torch import nn

RENAMED_MEMBERS = {
    "centred": "center_domains",
    "fixed": "fixed_settings",
    "illustrate": "render_examples",
    "scaffolding": "training_only_modules",
    "scaled": "normalize_inputs",
    "source_centre": "source_center",
    "target_centre": "target_center",
    "unit": "normalize_features",
    "variants": "get_variants",
    "wanted": "encode_targets",
}


class ModuleWithDeprecatedNames(nn.Module):
    """Forwards overrides and reads of a deprecated name to the current name, with a `DeprecationWarning`.

    An exported model runs its user's subclass. If an override in it were ignored, the model's predictions
    would change without an error.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for old_name, new_name in RENAMED_MEMBERS.items():
            if old_name in vars(cls) and new_name not in vars(cls) and hasattr(cls, new_name):
                _warn_deprecated(cls, old_name)
                setattr(cls, new_name, vars(cls)[old_name])

    if not TYPE_CHECKING:  # Type checkers keep the signature of `nn.Module.__getattr__`.

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                if name not in RENAMED_MEMBERS or not hasattr(self, RENAMED_MEMBERS[name]):
                    raise
            _warn_deprecated(type(self), name)
            return getattr(self, RENAMED_MEMBERS[name])


def _warn_deprecated(cls: type, old_name: str) -> None:
    message = f"{cls.__name__}.{old_name} is deprecated; rename it to {RENAMED_MEMBERS[old_name]}"
    warnings.warn(message, DeprecationWarning, stacklevel=3)
