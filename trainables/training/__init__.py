"""The training loop that every method shares, with its evaluation and checkpoints."""
