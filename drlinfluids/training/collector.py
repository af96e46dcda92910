"""The collector, which keeps one episode open in each environment and requests its rollouts from an executor."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.errors import SolverError
from drlinfluids.controllers.base import Controller
from drlinfluids.controllers.policy import Policy
from drlinfluids.simulation.statistics import FlowStatistics
from drlinfluids.training.executor import RolloutExecutor
from drlinfluids.training.rollout_worker import RolloutRequest
from drlinfluids.training.trainer_state import EpisodeState, TrainerState

_INTERRUPT_POLL_INTERVAL_SECONDS = 0.2

# Appended to the seed of a controller, because the episode's seed is drawn from the same values.
_EXPLORATION_STREAM_ID = 1

type ControllerFactory = Callable[[Sequence[int]], Controller]  # The argument is the seed.


class TrainingInterruptedError(Exception):
    """Unwinds the trainer after SIGINT or SIGTERM. It is raised only where the state is consistent."""


@dataclass(frozen=True)
class CompletedEpisode:
    """An episode that ended without an error.

    Attributes:
        statistics: The statistics of its flow. The mean reward is not None.
        rewards: The reward of each step, shape (steps,).
        evaluation_policy: The policy of an evaluation episode, or None for a training episode.
    """

    statistics: FlowStatistics
    rewards: np.ndarray
    evaluation_policy: Policy | None


type EpisodeOutcome = CompletedEpisode | SolverError


class RolloutCollector:
    """Runs the episodes of all environments in parallel, one rollout at a time, and records them in the state.

    Attributes:
        interrupted: While this event is set, waiting for a rollout raises `TrainingInterruptedError`.
        episode_listeners: The functions that are called with the outcome of each episode.
        reserved_step_count: The number of steps at the end of the budget that rollouts do not use.
    """

    def __init__(self, algorithm: Algorithm[Any], executor: RolloutExecutor, state: TrainerState) -> None:
        """Create a collector. The first rollout of each open episode in `state` replays that episode's actions.

        Args:
            algorithm: The algorithm that determines the episodes and the data in a rollout.
            executor: The executor that runs the environments.
            state: The state that holds the open episodes and the counters.
        """
        self.interrupted = threading.Event()
        self.episode_listeners: list[Callable[[EpisodeOutcome], None]] = []
        self.reserved_step_count = 0
        self._algorithm = algorithm
        self._executor = executor
        self._state = state
        self._pending_rollouts: list[Future[Rollout]] = []
        self._active_episode_ids: dict[int, int] = {}  # the episode that each worker has started, by environment index

    def open_evaluation_episode(self, policy: Policy) -> bool:
        """Assign an evaluation episode to the first environment that has no open episode.

        If there is none and the algorithm evaluates adaptively, it replaces the first environment's episode.

        Args:
            policy: The policy that the episode runs.

        Returns:
            Whether the episode was assigned.
        """
        episodes = self._state.episodes
        if None in episodes:
            env_index = episodes.index(None)
        elif self._algorithm.evaluates_adaptively:
            env_index = 0
        else:
            return False
        episodes[env_index] = self._create_evaluation_episode(policy)
        return True

    def submit_rollouts(self, steps_per_env: int, create_controller: ControllerFactory) -> None:
        """Start a rollout in each environment, and first open a training episode in each idle one.

        If the algorithm evaluates adaptively, an evaluation episode runs alone.

        Args:
            steps_per_env: The length of each rollout, unless its episode or the step budget ends first.
            create_controller: Creates the controller for one rollout of a training episode.
        """
        state = self._state
        remaining_step_count = self._algorithm.config.actions - self.reserved_step_count - state.step_count
        exclusive_episode = state.evaluation_episode if self._algorithm.evaluates_adaptively else None
        for env_index, open_episode in enumerate(state.episodes):
            if exclusive_episode and open_episode is not exclusive_episode:
                continue
            seed = (self._algorithm.seed, state.iteration_count, env_index)
            episode = open_episode or self._create_training_episode(seed)
            state.episodes[env_index] = episode
            step_count = min(steps_per_env, episode.length - len(episode.actions), remaining_step_count)
            if step_count == 0:
                continue
            remaining_step_count -= step_count
            controller = episode.evaluation_policy or create_controller((*seed, _EXPLORATION_STREAM_ID))
            self._pending_rollouts.append(self._submit_rollout(env_index, episode, controller, step_count))

    def collect_rollouts(self) -> list[Rollout]:
        """Wait for the submitted rollouts, record them in the state, and return them in the order of the environments.

        Raises:
            TrainingInterruptedError: If `interrupted` is set. None of the rollouts is then recorded.
        """
        state = self._state
        rollouts = [self._wait_for_rollout(future) for future in self._pending_rollouts]
        self._pending_rollouts = []
        state.iteration_count += 1
        for rollout in rollouts:
            episode = state.episodes[rollout.env_index]
            assert episode
            if rollout.step_count > 0:
                episode.actions = np.concatenate([episode.actions, rollout.actions])
                state.step_count += rollout.step_count
            if rollout.ends_episode:
                state.episodes[rollout.env_index] = None
                self._report_episode_end(episode, rollout)
        return rollouts

    def run_evaluation_episode(self, policy: Policy) -> SolverError | None:
        """Run a whole evaluation episode after the last iteration.

        Its steps are counted only if the algorithm evaluates adaptively.

        Args:
            policy: The policy that the episode runs.

        Returns:
            The error that ended the episode early, if any.

        Raises:
            TrainingInterruptedError: If `interrupted` is set.
        """
        episode = self._create_evaluation_episode(policy)
        rollout = self._wait_for_rollout(self._submit_rollout(0, episode, policy, episode.length))
        if self._algorithm.evaluates_adaptively:
            self._state.step_count += rollout.step_count
        self._report_episode_end(episode, rollout)
        return rollout.error

    def close(self) -> None:
        """Stop all solvers. The open episodes remain in the state."""
        self._executor.release_workers()

    def _create_training_episode(self, seed: Sequence[int]) -> EpisodeState:
        noise_seed = int(np.random.default_rng(seed).integers(2**31))
        return self._create_episode(self._algorithm.episode_length, None, noise_seed)

    def _create_evaluation_episode(self, policy: Policy) -> EpisodeState:
        return self._create_episode(self._algorithm.problem.config.evaluation.actions, policy, seed=0)

    def _create_episode(self, length: int, evaluation_policy: Policy | None, seed: int) -> EpisodeState:
        episode_id = self._state.episode_count
        self._state.episode_count += 1
        no_actions = np.empty((0, self._algorithm.problem.control_spec.actuator_count), np.float32)
        return EpisodeState(episode_id, length, evaluation_policy, no_actions, seed)

    def _submit_rollout(
        self, env_index: int, episode: EpisodeState, controller: Controller, step_count: int
    ) -> Future[Rollout]:
        is_active = self._active_episode_ids.get(env_index) == episode.episode_id
        self._active_episode_ids[env_index] = episode.episode_id
        request = RolloutRequest(
            env_index=env_index,
            episode_id=episode.episode_id,
            episode_length=episode.length,
            first_step=len(episode.actions),
            step_count=step_count,
            controller=controller,
            replay_actions=None if is_active else episode.actions,
            episode_seed=episode.seed,
            is_evaluation=episode.evaluation_policy is not None,
            force_lookback=self._algorithm.get_force_lookback(),
        )
        return self._executor.submit_rollout(request)

    def _wait_for_rollout(self, future: Future[Rollout]) -> Rollout:
        while not self.interrupted.is_set():
            if wait([future], timeout=_INTERRUPT_POLL_INTERVAL_SECONDS).done and not self.interrupted.is_set():
                return future.result()
        raise TrainingInterruptedError

    def _report_episode_end(self, episode: EpisodeState, last_rollout: Rollout) -> None:
        outcome: EpisodeOutcome
        if last_rollout.error:
            outcome = last_rollout.error
        else:
            assert last_rollout.history
            statistics = self._algorithm.problem.compute_statistics(last_rollout.history)
            outcome = CompletedEpisode(statistics, last_rollout.history.rewards, episode.evaluation_policy)
        for listener in self.episode_listeners:
            listener(outcome)
