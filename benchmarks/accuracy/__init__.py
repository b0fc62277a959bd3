"""The accuracy of the recommended model on real pairs of domains. See docs/benchmarks/accuracy.md."""
