"""One run from start to end: locking, resuming, training, progress and the summary."""
