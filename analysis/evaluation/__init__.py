"""Metrics on stored predictions, with their confidence intervals.

`loader` reads a run directory. Every other module computes on plain records and arrays.
"""
