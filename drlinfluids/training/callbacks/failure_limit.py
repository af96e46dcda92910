"""Logging of failed episodes, and the limit on consecutive failures."""

import logging
from pathlib import Path
from typing import override

from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.errors import SolverError
from drlinfluids.common.filesystem import write_text
from drlinfluids.evaluation.run_directory import FAILURE_LOG_DIRECTORY
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.collector import EpisodeOutcome
from drlinfluids.training.trainer_state import FailureRecord, TrainerState

logger = logging.getLogger(__name__)

_MIN_FAILURE_LIMIT = 10
_FAILURE_LIMIT_PER_ENV = 3


class FailureLimitCallback(Callback):
    """Records the episodes that a solver did not complete, and raises `SolverError` after too many consecutive ones."""

    def __init__(self, state: TrainerState, run_directory: Path) -> None:
        """Create the callback, with no consecutive failures.

        Args:
            state: The state to whose `failures` the records are appended.
            run_directory: The run, in whose ``faults`` directory the logs are written.
        """
        self._state = state
        self._log_directory = run_directory / FAILURE_LOG_DIRECTORY
        self._consecutive_errors: list[SolverError] = []

    @override
    def on_episode_end(self, outcome: EpisodeOutcome) -> None:
        if isinstance(outcome, SolverError):
            self._record_failure(outcome)
            self._consecutive_errors.append(outcome)
        else:
            self._consecutive_errors.clear()

    @override
    def on_rollouts_collected(self, rollouts: list[Rollout]) -> None:
        env_count = len(self._state.episodes)
        limit = max(_MIN_FAILURE_LIMIT, _FAILURE_LIMIT_PER_ENV * env_count)
        errors = self._consecutive_errors
        if len(errors) >= limit:
            raise SolverError(f"{len(errors)} consecutive episodes failed (limit: {limit}). Last error: {errors[-1]}")

    def _record_failure(self, error: SolverError) -> None:
        cause = str(error).splitlines()[0].removesuffix(" Its log says:")
        self._state.failures.append(FailureRecord(self._state.step_count, cause))
        log_path = self._log_directory / f"{len(self._state.failures):04}.log"
        write_text(log_path, f"{error}\n\n{error.log_tail}")
        logger.warning("An episode failed: %s See %s", cause, log_path)
