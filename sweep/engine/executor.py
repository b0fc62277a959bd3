"""The executor interface, and the executor that needs no Ray cluster. `sweep.cluster` has the default one."""

from collections.abc import Callable
from typing import Protocol

from sweep.engine.dispatcher import Dispatcher
from trainables.execution.attempt import Attempt
from trainables.execution.process import use_single_thread

ATTEMPT_ID = "in-process"


class Executor(Protocol):
    """Decides where jobs run. A job's numbers do not depend on the executor."""

    def count_slots(self) -> int:
        """Return how many jobs can run at once now."""

    def describe_hardware(self) -> str:
        """Return a phrase such as "8 CPU cores on 2 nodes"."""

    def run(self, dispatcher: Dispatcher, poll: Callable[[], None]) -> None:
        """Run jobs until the dispatcher has none left, and call `poll` frequently meanwhile."""


class InProcessExecutor:
    """Runs one job at a time in the calling thread, so that breakpoints and profilers work.

    Args:
        device: The torch device that the Trainables are given.
        capture_output: Whether to redirect what jobs print to their logs. That would hide a debugger's prompt.
    """

    def __init__(self, device: str = "cpu", capture_output: bool = False) -> None:
        self.device = device
        self.capture_output = capture_output

    def count_slots(self) -> int:
        return 1

    def describe_hardware(self) -> str:
        return "1 CPU core, in process" if self.device == "cpu" else "1 CPU core and 1 GPU, in process"

    def run(self, dispatcher: Dispatcher, poll: Callable[[], None] = lambda: None) -> None:
        with use_single_thread():
            while spec := dispatcher.start_job(ATTEMPT_ID):
                with Attempt(spec, device=self.device, capture_output=self.capture_output) as attempt:
                    while dispatcher.handle_result(ATTEMPT_ID, attempt.step()):
                        poll()
                poll()
