"""Scheduling of evaluation episodes for an algorithm that knows when its policy is worth one."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, override

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.controllers.policy import Policy
from drlinfluids.training.callbacks.evaluation import EvaluationCallback
from drlinfluids.training.collector import RolloutCollector
from drlinfluids.training.trainer_state import TrainerState

logger = logging.getLogger(__name__)


class AdaptiveEvaluationCallback(EvaluationCallback):
    """Evaluates when the algorithm asks for it, and at the latest after ``agent.trial_every`` training steps.

    Once the run has a scored policy, only an evaluation episode can replace it, so the end of the step budget is
    reserved for one. Without a scored policy there is nothing to choose between, so the whole budget goes to training.
    """

    def __init__(
        self,
        state: TrainerState,
        algorithm: Algorithm[Any],
        collector: RolloutCollector,
        start_policy: Policy | None,
        best_score_listeners: Sequence[Callable[[Policy, float], None]],
        save_unscored_policy: Callable[[Policy], None],
    ) -> None:
        """Create the callback.

        Args:
            state: The state that holds the best score and the steps of the last evaluation.
            algorithm: The algorithm whose policies are evaluated.
            collector: The collector that runs the episodes.
            start_policy: The policy of a warm start, or None.
            best_score_listeners: The functions that are called with each policy that has a new best score.
            save_unscored_policy: Saves the only policy of a run that has had no evaluation episode.
        """
        super().__init__(state, algorithm, collector, start_policy, best_score_listeners)
        self._save_unscored_policy = save_unscored_policy
        self._episode_length = algorithm.problem.config.evaluation.actions

    @override
    def should_stop(self) -> bool:
        state = self._state
        has_room = self._remaining_step_count >= self._episode_length
        return state.best_score is not None and state.last_evaluation_end == state.step_count and not has_room

    @override
    def on_iteration_start(self) -> None:
        state = self._state
        self._collector.reserved_step_count = 0
        spare_step_count = self._remaining_step_count - self._episode_length
        if state.evaluation_episode or spare_step_count < 0:
            return
        is_overdue = state.step_count - state.training_phase_start >= self._algorithm.config.trial_every
        needs_last_episode = state.policy_score is not None or is_overdue
        if self._start_policy and state.best_score is None and state.last_evaluation_step < 0:
            self._open_episode(self._start_policy)
        elif (
            self._algorithm.is_trained
            or (is_overdue and spare_step_count > self._episode_length)
            or (needs_last_episode and spare_step_count == 0)
        ):
            self._open_episode(self._algorithm.get_policy())
        elif needs_last_episode:
            self._collector.reserved_step_count = self._episode_length

    @override
    def on_training_end(self) -> None:
        state = self._state
        if state.policy_score is None and not self._start_policy:
            self._save_unscored_policy(self._algorithm.get_policy())
            state.last_evaluation_step = state.step_count
        elif state.policy_score is None or state.training_phase_start < state.step_count:
            # The budget was too small for the episodes that protect a better policy.
            self._evaluate_final_policy()
            state.last_evaluation_end = state.step_count
        elif 0 < self._remaining_step_count < self._episode_length and not self._algorithm.has_converged:
            message = "The last %d actions are not used, because an evaluation episode needs %d."
            logger.info(message, self._remaining_step_count, self._episode_length)

    def _open_episode(self, policy: Policy) -> None:
        self._collector.open_evaluation_episode(policy)
        self._state.last_evaluation_step = self._state.step_count

    @property
    def _remaining_step_count(self) -> int:
        return self._algorithm.config.actions - self._state.step_count
