"""The public import path of `Model`."""

from trainables.deployment.exported_model import Model

__all__ = ["Model"]
