"""Context managers that change process-wide state for the duration of a run."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


@contextmanager
def override_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Temporarily set the existing attribute `name` of `owner` to `value`."""
    previous_value = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous_value)


@contextmanager
def override_environment(**variables: str) -> Iterator[None]:
    """Temporarily set environment variables. On exit, changes made inside the block are also reverted."""
    previous_environment = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - previous_environment.keys():
            del os.environ[name]
        os.environ.update(previous_environment)


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGINT and on SIGTERM, with which a batch scheduler ends a job.

    This has no effect outside the main thread, where Python cannot set a signal handler.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                previous_handler = signal.signal(signal_number, signal.default_int_handler)
                stack.callback(signal.signal, signal_number, previous_handler)
        yield


def suppress_thread_os_errors() -> AbstractContextManager[None]:
    """Within the returned context, print no traceback for an OSError that ends a thread.

    On a full disk, TensorBoard's writer thread both passes its error to the caller and raises it.
    """
    previous_hook = threading.excepthook

    def handle_exception(arguments: threading.ExceptHookArgs) -> None:
        if not isinstance(arguments.exc_value, OSError):
            previous_hook(arguments)

    return override_attribute(threading, "excepthook", handle_exception)


@contextmanager
def silence_loggers(*names: str) -> Iterator[None]:
    """Temporarily set the level of the named loggers to CRITICAL."""
    with ExitStack() as stack:
        for name in names:
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield
