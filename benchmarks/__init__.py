"""Speed, calibration and selection, measured. docs/benchmarks/speed.md has the figures."""
