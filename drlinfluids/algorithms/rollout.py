"""The raw data that one environment produced under one controller."""

from dataclasses import dataclass

import numpy as np

from drlinfluids.common.errors import SolverError, SolverTerminatedError
from drlinfluids.envs.control_problem import ControlProblem
from drlinfluids.simulation.statistics import FlowStatistics, compute_flow_statistics
from drlinfluids.simulation.time_series import EpisodeHistory, ForcesByGroup

# Number of steps before a divergence in which the forces and readings may already be unphysical.
PRE_DIVERGENCE_STEPS = 4

_TIME_TOLERANCE = 1e-4  # in control periods


@dataclass(frozen=True)
class Rollout:
    """Consecutive steps of one episode, with the observations and actions of the whole environment.

    A rollout without steps has an `error`, and its arrays have no defined shape.

    Attributes:
        env_index: Index of the environment.
        episode_id: Identifies the episode within the run, also across a resume.
        first_step: Number of steps of the episode that precede this rollout.
        is_evaluation: Whether the episode is an evaluation episode, which has no exploration noise.
        observations: In the units of the case, shape (steps + 1, channels).
        actions: The controller's output, shape (steps, actuators).
        actuation: The filtered action that is applied at the end of each step, shape (steps, actuators).
        end_times: The solver's time at the end of each step, shape (steps,).
        forces: The force coefficients by group, in the solver's time. They start at least the requested lookback
            duration before the first step. Empty if the case has no forces.
        rewards: The environment's rewards, shape (steps, agents).
        terminated: Whether the last step reached a terminal state, after which there is no further reward.
        truncated: Whether the last step reached the length of the episode.
        history: The history of the whole episode if it is `terminated` or `truncated`, and otherwise None.
        error: The error that ended the episode early, if any.
    """

    env_index: int
    episode_id: int
    first_step: int
    is_evaluation: bool
    observations: np.ndarray
    actions: np.ndarray
    actuation: np.ndarray
    end_times: np.ndarray
    forces: ForcesByGroup
    rewards: np.ndarray
    terminated: bool = False
    truncated: bool = False
    history: EpisodeHistory | None = None
    error: SolverError | None = None

    @property
    def step_count(self) -> int:
        """The number of actions."""
        return len(self.actions)

    @property
    def ends_episode(self) -> bool:
        """Whether the episode completed or failed in this rollout."""
        return self.terminated or self.truncated or self.error is not None

    @property
    def diverged(self) -> bool:
        """Whether the solver diverged in the last step. Only the action of that step is valid."""
        if self.error is None or isinstance(self.error, SolverTerminatedError):
            return False
        return self.step_count > 0

    def compute_statistics(self, problem: ControlProblem) -> FlowStatistics:
        """Return the statistics of all steps of a rollout that has no error.

        Args:
            problem: The problem that the rollout belongs to.
        """
        config = problem.config
        start_time = self.end_times[0] - (1 - _TIME_TOLERANCE) * config.control.period
        forces = {name: series.select_samples(series.times > start_time) for name, series in self.forces.items()}
        history = EpisodeHistory(forces, self.end_times, self.actuation, self.rewards.mean(1))
        config = config.model_copy(update={"evaluation": config.evaluation.model_copy(update={"discard": 0.0})})
        return compute_flow_statistics(history, config, problem.prepared_case.cell_count)

    def drop_pre_divergence_steps(self, values: np.ndarray) -> np.ndarray:
        """Return `values` without the last `PRE_DIVERGENCE_STEPS` rows if the solver diverged, and otherwise unchanged.

        Args:
            values: An array whose first axis is the step of this rollout.
        """
        return values[:-PRE_DIVERGENCE_STEPS] if self.diverged else values
