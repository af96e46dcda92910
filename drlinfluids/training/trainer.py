"""The training loop. The seed, the configuration and the number of environments determine its result."""

import logging
import math
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.array_file import ArrayDict
from drlinfluids.common.checkpointing import Checkpointer
from drlinfluids.controllers.policy import Policy
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.collector import RolloutCollector, TrainingInterruptedError
from drlinfluids.training.trainer_state import TrainerState

logger = logging.getLogger(__name__)


class Trainer:
    """Runs a warm-up, and then iterations that collect one rollout from each environment and update the algorithm.

    Attributes:
        state: The state of the run, which the collector and the callbacks update.
        checkpointer: The run's checkpointer, which also measures the training time.
    """

    def __init__(
        self,
        *,
        algorithm: Algorithm[Any],
        collector: RolloutCollector,
        callbacks: list[Callback],
        state: TrainerState,
        checkpointer: Checkpointer,
        checkpoint: tuple[ArrayDict, dict[str, Any]] | None,
        start_policy: Policy | None,
        baseline_reward: float,
    ) -> None:
        """Create a trainer. `create_trainer` provides the arguments for a run directory.

        Args:
            algorithm: An algorithm that is not initialized yet.
            collector: The collector of the rollouts.
            callbacks: The callbacks, in the order in which they are called.
            state: The state of a new run, or that of `checkpoint`.
            checkpointer: The run's checkpointer.
            checkpoint: The arrays and the metadata from which to restore `algorithm`, or None for a new run.
            start_policy: The policy of a warm start, or None.
            baseline_reward: Mean reward of the uncontrolled flow.
        """
        self.state = state
        self.checkpointer = checkpointer
        self._algorithm = algorithm
        self._config = algorithm.config
        self._collector = collector
        self._callbacks = callbacks
        self._checkpoint = checkpoint
        self._start_policy = start_policy
        self._baseline_reward = baseline_reward
        collector.episode_listeners += [callback.on_episode_end for callback in callbacks]

    def train(self) -> None:
        """Train until the step budget is spent or a callback requests a stop.

        Raises:
            SolverError: If too many consecutive episodes fail, the learning diverges, or no evaluation episode
                completes.
            KeyboardInterrupt: On SIGINT or SIGTERM, after the work so far has been saved.
        """
        with ExitStack() as stack:
            for callback in self._callbacks:
                stack.callback(callback.close)
                callback.on_training_start()
            self._collector.interrupted = stack.enter_context(self.checkpointer.defer_interrupts())
            stack.callback(self._collector.close)
            stack.enter_context(suppress(TrainingInterruptedError))

            if self._checkpoint:
                stack.enter_context(self._algorithm.load_libraries())
                self._algorithm.load_state_dict(*self._checkpoint)
                self._checkpoint = None  # frees a copy of the algorithm's data
            else:
                # The solvers run the first warm-up steps during the slow imports of `load_libraries`.
                self._submit_warmup_rollouts(self._divide_among_envs(self._config.random_actions))
                stack.enter_context(self._algorithm.load_libraries())
                warmup_rollouts = self._collect_warmup_rollouts()
                self._algorithm.initialize_policy(warmup_rollouts, self._baseline_reward, self._start_policy)

            self._run_loop()
            if not self._collector.interrupted.is_set():
                for callback in self._callbacks:
                    callback.on_training_end()

    def _divide_among_envs(self, step_count: int) -> int:
        return math.ceil(step_count / self._config.envs)

    def _submit_warmup_rollouts(self, steps_per_env: int) -> None:
        create_controller = partial(self._algorithm.create_warmup_controller, self._start_policy)
        self._collector.submit_rollouts(steps_per_env, create_controller)

    def _collect_warmup_rollouts(self) -> list[Rollout]:
        """Collect the submitted rollouts, and further ones until the warm-up has enough valid steps."""
        state = self.state
        config = self._config
        rollouts = self._collect_rollouts()
        warmup_step_count = min(config.random_actions, config.actions)
        while state.step_count < warmup_step_count:  # the episodes were too short for one rollout to suffice
            self._submit_warmup_rollouts(self._divide_among_envs(warmup_step_count - state.step_count))
            rollouts += self._collect_rollouts()
        if state.step_count >= config.actions and not self._start_policy:
            message = "All %s actions were random, so the policy is untrained. Increase --actions."
            logger.warning(message, f"{state.step_count:,}")
        # If most steps directly preceded a divergence, they are removed from the count and replaced.
        while _count_valid_steps(rollouts) < max(1, state.step_count / 2):
            state.step_count = _count_valid_steps(rollouts)
            self._submit_warmup_rollouts(config.segment)
            rollouts += self._collect_rollouts()
        return rollouts

    def _run_loop(self) -> None:
        for callback in self._callbacks:
            callback.on_loop_start()
        # A resumed run repeats an interrupted iteration, except for the concurrent updates that were already made.
        with suppress(TrainingInterruptedError):
            while not self._should_stop():
                self._run_iteration()
        for callback in self._callbacks:
            callback.on_loop_end()

    def _should_stop(self) -> bool:
        is_budget_spent = self.state.step_count >= self._config.actions
        return is_budget_spent or any(callback.should_stop() for callback in self._callbacks)

    def _run_iteration(self) -> None:
        for callback in self._callbacks:
            callback.on_iteration_start()
        self._collector.submit_rollouts(self._config.segment, self._algorithm.create_exploration_controller)
        while not self._collector.interrupted.is_set() and self._algorithm.run_concurrent_update():
            pass
        self._algorithm.update_policy(self._collect_rollouts())
        for callback in self._callbacks:
            callback.on_iteration_end()

    def _collect_rollouts(self) -> list[Rollout]:
        rollouts = self._collector.collect_rollouts()
        for callback in self._callbacks:
            callback.on_rollouts_collected(rollouts)
        return rollouts


def _count_valid_steps(rollouts: list[Rollout]) -> int:
    return sum(len(rollout.drop_pre_divergence_steps(rollout.actions)) for rollout in rollouts)
