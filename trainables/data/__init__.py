"""The public import paths for preparing a task. The code is in `trainables.datasets`."""
