"""Scheduling and scoring of evaluation episodes."""

from collections.abc import Callable, Sequence
from typing import Any, override

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.common.errors import SolverError
from drlinfluids.controllers.policy import Policy
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.collector import EpisodeOutcome, RolloutCollector
from drlinfluids.training.trainer_state import TrainerState


class EvaluationCallback(Callback):
    """Evaluates the algorithm's policy every ``agent.trial_every`` steps, and when the step budget is spent.

    An evaluation episode runs one policy without noise, and its mean reward is the policy's score.
    """

    def __init__(
        self,
        state: TrainerState,
        algorithm: Algorithm[Any],
        collector: RolloutCollector,
        start_policy: Policy | None,
        best_score_listeners: Sequence[Callable[[Policy, float], None]],
    ) -> None:
        """Create the callback.

        Args:
            state: The state that holds the best score and the step of the last evaluation.
            algorithm: The algorithm whose policies are evaluated.
            collector: The collector that runs the episodes.
            start_policy: The policy of a warm start, or None.
            best_score_listeners: The functions that are called with each policy that has a new best score.
        """
        self._state = state
        self._algorithm = algorithm
        self._collector = collector
        self._start_policy = start_policy
        self._best_score_listeners = best_score_listeners

    @override
    def on_training_start(self) -> None:
        if self._start_policy and self._state.iteration_count == 0:
            # The first episode after the warm-up evaluates the start policy.
            self._state.last_evaluation_step = -self._algorithm.config.trial_every

    @override
    def on_iteration_start(self) -> None:
        state = self._state
        is_due = state.step_count - state.last_evaluation_step >= self._algorithm.config.trial_every
        if not is_due or not self._algorithm.is_trained:
            return
        if self._collector.open_evaluation_episode(self._algorithm.get_policy()):
            state.last_evaluation_step = state.step_count

    @override
    def on_episode_end(self, outcome: EpisodeOutcome) -> None:
        if isinstance(outcome, SolverError) or outcome.evaluation_policy is None:
            return
        self._state.last_evaluation_end = self._state.step_count
        if self._algorithm.has_reward_outlier(outcome.rewards):
            return
        score = outcome.statistics.reward_mean
        assert score is not None
        if self._state.best_score is None or score > self._state.best_score:
            self._state.best_score = score
            for listener in self._best_score_listeners:
                listener(outcome.evaluation_policy, score)

    @override
    def on_training_end(self) -> None:
        state = self._state
        has_unevaluated_policy = state.last_evaluation_step < state.step_count or state.best_score is None
        if state.step_count >= self._algorithm.config.actions and has_unevaluated_policy:
            self._evaluate_final_policy()

    def _evaluate_final_policy(self) -> None:
        state = self._state
        if state.best_score is None and self._start_policy:  # its evaluation episode did not complete
            self._collector.run_evaluation_episode(self._start_policy)
        error = self._collector.run_evaluation_episode(self._algorithm.get_policy())
        if state.best_score is None:
            raise SolverError(f"No evaluation episode completed, so there is no policy. {error or ''}")
        state.last_evaluation_step = state.step_count
