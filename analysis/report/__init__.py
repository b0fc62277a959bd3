"""Presentation of a run's results: formatted tables, figures, and a self-contained HTML report."""
