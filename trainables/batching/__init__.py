"""A job's data on its device: splits, batches and training-time distortions."""
