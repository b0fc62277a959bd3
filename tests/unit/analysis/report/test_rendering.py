"""Edge cases of the plots and the templates."""

import os

import jinja2
import numpy as np
import pandas as pd

from analysis.report.figures import plot_search_slices
from analysis.report.templates import render_template


def test_categorical_search_is_plotted_when_no_trial_has_a_score():
    settings = ['{"schedule": "falling"}', '{"schedule": "off"}']
    searches = pd.DataFrame({"settings": settings}).assign(
        task="a", method="b", rule="c", status="collapsed", score=np.nan, won=False
    )
    assert plot_search_slices(searches).startswith(b"\x89PNG")


def test_non_utf8_name_is_escaped_in_html(monkeypatch):
    monkeypatch.setattr(jinja2, "PackageLoader", lambda *_: jinja2.DictLoader({"a.html.jinja": "{{ path }}"}))
    assert render_template("a", path=os.fsdecode(b"caf\xe9.png")) == r"caf\udce9.png"
