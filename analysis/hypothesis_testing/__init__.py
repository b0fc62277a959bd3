"""Sequential tests of paired comparisons, and their verdicts. docs/concepts/statistics.md has the method.

`loader` reads a run directory. Every other module computes on plain records and arrays.
"""
