"""The engine's clients for domain adaptation: model recommendation and hypothesis tests."""
