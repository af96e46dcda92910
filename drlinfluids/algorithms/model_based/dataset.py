"""All steps that the solver has computed, in the order of their episodes."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.array_file import ArrayDict
from drlinfluids.config.control import MAX_EPISODE_STEPS
from drlinfluids.envs.action_filter import ActionFilter
from drlinfluids.envs.control_problem import ControlProblem
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP


@dataclass(frozen=True)
class TrajectoryDataset:
    """One row for the initial state of each episode, and one for the end of each step.

    Attributes:
        episode_ids: The episode of each row, in ascending order, shape (rows,).
        step_numbers: The number of steps of the episode up to each row, shape (rows,).
        round_indices: 0 for the warm-up. It increases by 1 after the warm-up and after each round, shape (rows,).
        observations: Shape (rows, channels).
        actuation: The controller's actions after the action filter, shape (rows, actuators). The flow receives other
            values if a subclass of the environment transforms the actions.
        forces: The mean Cd and Cl of the step, shape (rows, 2), or (rows, 0) if the case has no forces.
        rewards: The mean reward of the agents, shape (rows,). It is 0 in an initial state.
    """

    episode_ids: np.ndarray
    step_numbers: np.ndarray
    round_indices: np.ndarray
    observations: np.ndarray
    actuation: np.ndarray
    forces: np.ndarray
    rewards: np.ndarray

    @classmethod
    def create_empty(cls, problem: ControlProblem) -> Self:
        """Return a dataset without rows.

        Args:
            problem: The problem that determines the number of columns.
        """
        spec = problem.control_spec
        return cls(
            episode_ids=np.empty(0, int),
            step_numbers=np.empty(0, int),
            round_indices=np.empty(0, int),
            observations=np.empty((0, spec.observation_size), np.float32),
            actuation=np.empty((0, spec.actuator_count)),
            forces=np.empty((0, 2 if problem.prepared_case.default_force_group else 0)),
            rewards=np.empty(0),
        )

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.rewards)

    @property
    def row_keys(self) -> np.ndarray:
        """A number that identifies each row, also after rows have been inserted before it."""
        return self.episode_ids * (MAX_EPISODE_STEPS + 1) + self.step_numbers

    @cached_property
    def remaining_steps(self) -> np.ndarray:
        """For each row, the number of later rows of its episode."""
        return self.episode_ids.searchsorted(self.episode_ids, "right") - 1 - np.arange(self.row_count)

    def to_arrays(self) -> ArrayDict:
        """Return the arguments of the constructor, whose names are also their keys in the checkpoint."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def select_rows(self, selection: np.ndarray) -> Self:
        """Return some of the rows.

        Args:
            selection: Indices or a Boolean mask.
        """
        return type(self)(**{name: values[selection] for name, values in self.to_arrays().items()})

    def find_earlier_rows(self, lags: np.ndarray) -> np.ndarray:
        """Return the index of the row that precedes each row by each lag, or of its episode's first row.

        Args:
            lags: Numbers of steps, shape (lags,).

        Returns:
            Shape (rows, lags).
        """
        return np.arange(self.row_count)[:, None] - np.minimum(lags, self.step_numbers[:, None])

    def find_windows(self, step_count: int) -> np.ndarray:
        """Return the rows of overlapping sequences of steps, shape (windows, `step_count`).

        Args:
            step_count: The length of each sequence.
        """
        spare_steps = self.remaining_steps - step_count
        is_start = (spare_steps == 0) | ((spare_steps > 0) & (self.step_numbers % max(1, step_count // 4) == 0))
        return np.flatnonzero(is_start)[:, None] + np.arange(1, step_count + 1)

    def with_rollout(self, rollout: Rollout, problem: ControlProblem, round_index: int) -> Self:
        """Return the dataset with the steps of a rollout, and without the steps that led to a divergence.

        Args:
            rollout: A rollout that starts an episode, or continues one of this dataset.
            problem: The problem that `rollout` belongs to.
            round_index: The value of `round_indices` for the new rows.
        """
        if rollout.step_count == 0:
            return self
        start_index, end_index = self.episode_ids.searchsorted([rollout.episode_id, rollout.episode_id + 1])
        continues_episode = end_index > start_index
        initial_actuation = problem.action_filter_spec.neutral_action
        if continues_episode:
            initial_actuation = self.actuation[end_index - 1]
        new_rows = _tabulate_rollout(rollout, problem, np.array(initial_actuation))
        new_rows["round_indices"] = np.full(rollout.step_count + 1, round_index)
        first_row_index = 1 if continues_episode else 0
        arrays = {}
        for name, values in self.to_arrays().items():
            earlier_values = np.concatenate([values[start_index:end_index], new_rows[name][first_row_index:]])
            episode_values = rollout.drop_pre_divergence_steps(earlier_values)
            arrays[name] = np.concatenate([values[:start_index], episode_values, values[end_index:]])
        return type(self)(**arrays)


def _tabulate_rollout(rollout: Rollout, problem: ControlProblem, initial_actuation: np.ndarray) -> ArrayDict:
    action_filter = ActionFilter(problem.action_filter_spec)
    action_filter.actuation = initial_actuation
    actuation = [initial_actuation] + [action_filter.filter_action(action)[-1] for action in rollout.actions]
    row_count = len(actuation)
    forces = np.empty((row_count, 0))
    if DEFAULT_FORCE_GROUP in rollout.forces:
        period = problem.config.control.period
        series = rollout.forces[DEFAULT_FORCE_GROUP]
        end_times = [rollout.end_times[0] - period, *rollout.end_times]
        forces = np.array([series.compute_window_mean(end_time, period, period) for end_time in end_times])
    return {
        "episode_ids": np.full(row_count, rollout.episode_id),
        "step_numbers": rollout.first_step + np.arange(row_count),
        "observations": rollout.observations,
        "actuation": np.array(actuation),
        "forces": forces,
        "rewards": np.append(0, rollout.rewards.mean(1)),
    }
