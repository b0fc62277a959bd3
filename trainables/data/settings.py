"""The public import path of `DataSettings`."""

from trainables.datasets.settings import DataSettings

__all__ = ["DataSettings"]
