"""Early stopping when the best score no longer improves."""

from typing import Any, override

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.controllers.policy import Policy
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.trainer_state import TrainerState


class EarlyStoppingCallback(Callback):
    """Stops training when the best score exceeds the baseline and has not improved for ``agent.patience`` steps."""

    def __init__(self, state: TrainerState, algorithm: Algorithm[Any], baseline_reward: float) -> None:
        """Create the callback.

        Args:
            state: The state that holds the best score and its last improvement.
            algorithm: The algorithm, which holds the agent configuration.
            baseline_reward: Mean reward of the uncontrolled flow.
        """
        self._state = state
        self._algorithm = algorithm
        self._config = algorithm.config
        self._baseline_reward = baseline_reward
        self._min_step_count = 0

    @override
    def on_training_start(self) -> None:
        state = self._state
        if self._config.actions > state.step_budget:  # a larger budget restarts the count
            state.last_improvement_step = state.step_count
            self._min_step_count = state.step_count + 1
        state.step_budget = self._config.actions

    @override
    def should_stop(self) -> bool:
        state = self._state
        if state.best_score is None or state.best_score <= self._baseline_reward:
            return False
        if self._algorithm.evaluates_adaptively and state.last_evaluation_end != state.step_count:
            return False
        improvement_step = state.last_improvement_step
        if self._algorithm.has_converged and state.step_count >= self._min_step_count:
            # The policy was already final when its evaluation episode started.
            improvement_step = min(improvement_step, state.last_evaluation_step)
        return state.step_count - improvement_step >= self._config.patience

    def on_best_score(self, _policy: Policy, score: float) -> None:
        """Restart the count if a new best score is an improvement of more than ``agent.tolerance``.

        Args:
            _policy: Unused.
            score: The new best score.
        """
        state = self._state
        min_improvement = self._config.tolerance * (score - self._baseline_reward)
        if state.last_improvement_score is None or score > state.last_improvement_score + min_improvement:
            state.last_improvement_step = state.step_count
            state.last_improvement_score = score
