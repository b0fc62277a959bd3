"""Exceptions for invalid user input. Every package raises them; any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """An option, study, data set, run directory or model is invalid. The message gives the reason."""


class UnknownNameError(BadInput):
    """A name is not one of the valid choices. The message suggests the closest choice, or else lists all.

    Args:
        category: What the name refers to, such as "method".
        name: The name that the user gave.
        choices: The valid names.
    """

    def __init__(self, category: str, name: object, choices: Iterable[str]) -> None:
        # Exceptions are pickled as their `args`, so `args` must match this signature.
        super().__init__(category, str(name), list(dict.fromkeys(choices)))

    def __str__(self) -> str:
        category, name, choices = self.args
        match = find_close_match(name, choices)
        hint = f"did you mean {match}?" if match else f"choose from {', '.join(choices)}"
        return f"unknown {category} {name}; {hint}"


def find_close_match(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice that is most similar to `name`, ignoring case, or None if none is similar."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(name.lower(), choices_by_lowercase, n=1)
    return choices_by_lowercase[matches[0]] if matches else None
