"""The progress bar of a training run."""

from typing import Any, override

import numpy as np

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.progress import create_progress_bar
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.trainer_state import TrainerState

_LABELS_BY_STATISTIC = {"cd_mean": "Cd", "cl_std": "Cl std", "reward_mean": "reward"}


class ProgressBarCallback(Callback):
    """Shows the number of steps, the statistics of the latest rollouts and the best score.

    The total is the step budget. If the algorithm evaluates adaptively, it is the expected end of the next evaluation
    episode, which is the earliest step at which training can stop.
    """

    def __init__(self, state: TrainerState, algorithm: Algorithm[Any]) -> None:
        """Create the callback. The bar appears when training starts.

        Args:
            state: The state that holds the number of steps and the best score.
            algorithm: The algorithm that is trained.
        """
        self._state = state
        self._algorithm = algorithm
        self._progress_bar: Any = None

    @override
    def on_training_start(self) -> None:
        self._progress_bar = create_progress_bar("Training", self._estimate_total(), "actions", self._state.step_count)

    @override
    def on_rollouts_collected(self, rollouts: list[Rollout]) -> None:
        problem = self._algorithm.problem
        statistics = [rollout.compute_statistics(problem) for rollout in rollouts if not rollout.error]
        postfix = {}
        for name, label in _LABELS_BY_STATISTIC.items():
            values = [getattr(rollout_statistics, name) for rollout_statistics in statistics]
            if values and None not in values:
                postfix[label] = f"{np.mean(values):.4g}"
        if self._state.best_score is not None:
            postfix["best reward"] = f"{self._state.best_score:.4g}"
        self._progress_bar.total = self._estimate_total()
        self._progress_bar.set_postfix(postfix, refresh=False)
        self._progress_bar.update(self._state.step_count - self._progress_bar.n)

    @override
    def on_training_end(self) -> None:
        self._progress_bar.total = self._progress_bar.n  # so that the bar is complete after early stopping

    @override
    def close(self) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()

    def _estimate_total(self) -> int:
        state = self._state
        algorithm = self._algorithm
        config = algorithm.config
        if not algorithm.evaluates_adaptively:
            return config.actions
        evaluation_start = state.last_evaluation_step
        if not state.evaluation_episode and state.last_evaluation_end != state.step_count:
            trained_step = state.step_count + algorithm.estimate_steps_to_evaluation()
            evaluation_start = min(trained_step, state.training_phase_start + config.trial_every)
        total = min(evaluation_start + algorithm.problem.config.evaluation.actions, config.actions)
        return max(total, state.step_count)
