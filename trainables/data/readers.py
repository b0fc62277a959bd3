"""The public import path of `open_domain`."""

from trainables.datasets.loading import open_domain

__all__ = ["open_domain"]
