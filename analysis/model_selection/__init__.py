"""Search objectives, model recommendation, calibration and active learning.

`loader` reads a run directory. Every other module computes on plain records and arrays.
docs/concepts/model-selection.md describes the rules.
"""
