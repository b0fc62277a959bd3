"""Formatting of metric values and intervals, with no more digits than the interval's width supports."""

import math

from search_spaces.metric_specs import METRIC_SPECS

MISSING = "–"
MAX_DECIMALS = 8


def is_percentage(metric: str) -> bool:
    """Return whether `metric` is a fraction of a split's examples, which is displayed in percent."""
    return metric in METRIC_SPECS and bool(METRIC_SPECS[metric].fraction_of_split)


def format_metric_name(metric: str) -> str:
    """Return the name of `metric`, followed by its display unit if it has one."""
    return f"{metric} (%)" if is_percentage(metric) else metric


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` to `digits` significant digits, or MISSING if it is not finite."""
    return _replace_minus_sign(f"{value:.{digits}g}") if math.isfinite(value) else MISSING


def format_steps(steps: float) -> str:
    """Return a step count, or a mean of step counts, as an integer."""
    return f"{steps:,.0f}" if math.isfinite(steps) else MISSING


def format_metric_value(metric: str, mean: float) -> str:
    """Return a value of `metric` that has no interval."""
    return format_interval(metric, mean, math.nan, math.nan)


def format_interval(metric: str, mean: float, low: float, high: float, signed: bool = False) -> str:
    """Return "MEAN [LOW, HIGH]", or only the mean if a limit is not finite.

    Percentages get one decimal. Other metrics get two significant digits of the interval's half-width.

    Args:
        metric: The metric's name.
        mean: The point estimate.
        low: The lower limit.
        high: The upper limit.
        signed: Whether positive numbers get a plus sign, as differences do.
    """
    mean_text, low_text, high_text = _format_with_equal_precision(metric, mean, low, high, signed)
    if MISSING in (low_text, high_text):
        return mean_text
    return f"{mean_text} [{low_text}, {high_text}]"


def format_bounds(metric: str, low: float, high: float) -> str:
    """Return "[LOW, HIGH]" as `format_interval` does, or MISSING if a limit is not finite."""
    _, low_text, high_text = _format_with_equal_precision(metric, low, low, high, signed=False)
    if MISSING in (low_text, high_text):
        return MISSING
    return f"[{low_text}, {high_text}]"


def _format_with_equal_precision(
    metric: str, mean: float, low: float, high: float, signed: bool
) -> list[str]:
    if is_percentage(metric):
        scale, decimals = 100, 1
    else:
        scale, decimals = 1, _count_decimals(mean, half_width=(high - low) / 2)
    specification = f"+.{decimals}f" if signed else f".{decimals}f"
    # Adding 0.0 turns a negative zero into zero.
    return [
        _replace_minus_sign(format(scale * value + 0.0, specification)) if math.isfinite(value) else MISSING
        for value in (mean, low, high)
    ]


def _count_decimals(mean: float, half_width: float) -> int:
    """Return the decimals that show two digits of `half_width` or, if that is 0 or NaN, three of `mean`."""
    precision = half_width if half_width > 1e-9 else abs(mean) / 10
    if not precision > 0:
        return 2
    return min(MAX_DECIMALS, max(0, 1 - math.floor(math.log10(precision))))


def _replace_minus_sign(text: str) -> str:
    return f"−{text[1:]}" if text.startswith("-") else text
