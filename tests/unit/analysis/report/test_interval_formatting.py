"""The precision of formatted intervals."""

import numpy as np

from analysis.evaluation.intervals import compute_t_interval
from analysis.report.formatting import format_interval


def test_precision_depends_on_interval_width():
    assert format_interval("mse", 0.012345, 0.0101, 0.0146) == "0.0123 [0.0101, 0.0146]"
    assert format_interval("accuracy", -0.021, -0.041, -0.0002, signed=True) == "−2.1 [−4.1, −0.0]"


def test_single_value_is_formatted_without_interval():
    assert format_interval("mse", *compute_t_interval(np.array([1234.5]))) == "1234"
