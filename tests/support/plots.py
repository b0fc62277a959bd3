"""A way to write reports quickly, for tests that do not look at the plots."""

from analysis.report import figures


def skip_plot_rendering(monkeypatch):
    """Build every plot as usual, but replace its rasterization, which takes most of a report's time."""
    monkeypatch.setattr(figures, "_render_png", lambda figure: b"stub")
