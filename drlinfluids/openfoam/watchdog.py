"""Timeouts that distinguish a solver that hangs from one that is slow."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import count

from drlinfluids.openfoam.process import OpenFoamProcess

# Each adaptive timeout is the larger of a minimum and a multiple of the duration of the slowest step so far.
_FIRST_LOG_IDLE_TIMEOUT_SECONDS = 1800
_LOG_IDLE_TIMEOUT_SECONDS = 30
_LOG_IDLE_TIMEOUT_FACTOR = 20
# The step timeout stops a solver that still writes its log, as when an adjustable time step shrinks toward zero.
_STEP_TIMEOUT_SECONDS = 300
_STEP_TIMEOUT_FACTOR = 200


class SolverWatchdog:
    """Raises an error if a control step takes too long, or if the solver's log stops growing.

    The timeouts count polls instead of reading a clock, so that time during which the machine sleeps does not count.
    """

    POLL_INTERVAL_SECONDS = 0.1

    def __init__(self, timeout: float | None) -> None:
        """Create a watchdog that has not measured any step.

        Args:
            timeout: The maximum duration of a step, in seconds, or None for timeouts that adapt to earlier steps.
        """
        self._timeout = timeout
        self._step_start_time = 0.0
        self._max_step_seconds = 0.0

    def monitor_step(self, solver: OpenFoamProcess) -> Iterator[None]:
        """Yield once for each poll, until a timeout expires.

        In each iteration the caller waits for up to `POLL_INTERVAL_SECONDS`. When the step is complete, it leaves the
        loop and calls `record_step_end`.

        Args:
            solver: The process that computes the step.

        Raises:
            SolverError: If a timeout expires. It is a `SolverTerminatedError` if the log was idle for most of the step.
        """
        self._step_start_time = time.monotonic()
        step_timeout, idle_timeout = self._compute_timeouts()
        previous_log_size = -1
        last_output_poll = 0
        for poll_count in count(1):
            yield
            log_size = solver.log_path.stat().st_size
            if log_size != previous_log_size:
                previous_log_size = log_size
                last_output_poll = poll_count
            elapsed_seconds = poll_count * self.POLL_INTERVAL_SECONDS
            idle_seconds = (poll_count - last_output_poll) * self.POLL_INTERVAL_SECONDS
            if elapsed_seconds > step_timeout or idle_seconds > idle_timeout:
                reason = f"hangs: a control period timed out after {elapsed_seconds:.0f} s (see control.timeout)"
                raise solver.create_error(reason, is_terminated=idle_seconds > elapsed_seconds / 2)

    def record_step_end(self) -> None:
        """Record the duration of the monitored step, to which later timeouts adapt."""
        self._max_step_seconds = max(self._max_step_seconds, time.monotonic() - self._step_start_time)

    def wait_for_success(self, solver: OpenFoamProcess, on_poll: Callable[[], None] | None = None) -> None:
        """Wait until a solver exits, treating its entire run as one step.

        Args:
            solver: The process to wait for.
            on_poll: A function to call after each poll that finds the solver still running.

        Raises:
            SolverError: If a timeout expires or the solver fails.
        """
        for _ in self.monitor_step(solver):
            if solver.wait_for_exit(self.POLL_INTERVAL_SECONDS):
                break
            if on_poll is not None:
                on_poll()
        self.record_step_end()
        solver.wait_for_success()

    def _compute_timeouts(self) -> tuple[float, float]:
        """Return the step timeout and the log idle timeout, in seconds."""
        if self._timeout:
            return self._timeout, math.inf
        if not self._max_step_seconds:
            return math.inf, _FIRST_LOG_IDLE_TIMEOUT_SECONDS
        step_timeout = max(_STEP_TIMEOUT_SECONDS, _STEP_TIMEOUT_FACTOR * self._max_step_seconds)
        idle_timeout = max(_LOG_IDLE_TIMEOUT_SECONDS, _LOG_IDLE_TIMEOUT_FACTOR * self._max_step_seconds)
        return step_timeout, idle_timeout
