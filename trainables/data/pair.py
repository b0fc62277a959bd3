"""The public import path of `prepare`."""

from trainables.datasets.preparation import prepare

__all__ = ["prepare"]
