"""The command line. It is the only package that prints."""

from sweep.cli.app import main

__all__ = ["main"]
