"""A replay buffer of precomputed n-step transitions."""

from dataclasses import dataclass

import numpy as np
import torch

from drlinfluids.algorithms.learner import LearnerRollout, LearnerSpec
from drlinfluids.common.array_file import ArrayDict
from drlinfluids.envs.symmetry import ReflectionSymmetry


@dataclass(frozen=True)
class TransitionBatch:
    """A sample of n-step transitions.

    Attributes:
        observations: Shape (samples, observation size).
        actions: Shape (samples, actuators).
        next_observations: The observations n steps later, shape (samples, observation size).
        rewards: The discounted sum of the rewards over those steps, shape (samples, 1).
        discounts: The discount of the value of `next_observations`, or 0 for a terminal state, shape (samples, 1).
    """

    observations: torch.Tensor
    actions: torch.Tensor
    next_observations: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor


@dataclass(frozen=True)
class _RowReflection:
    """The reflection of a buffer row is ``row[permutation] * signs``."""

    permutation: torch.Tensor
    signs: torch.Tensor


class NStepReplayBuffer:
    """A ring buffer with one row for each transition, whose columns are the fields of `TransitionBatch` in order.

    Tianshou's buffer recomputes the n-step return for each sample, which costs more than a small network's update.
    """

    def __init__(self, spec: LearnerSpec, capacity: int, n_step: int, gamma: float) -> None:
        """Create an empty buffer. Its storage grows on demand.

        Args:
            spec: The sizes of observations and actions, and their symmetry.
            capacity: Maximum number of transitions.
            n_step: Number of steps in a return.
            gamma: Discount factor.
        """
        self._capacity = capacity
        self._n_step = n_step
        self._gamma = gamma
        self._field_widths = [spec.observation_size, spec.actuator_count, spec.observation_size, 1, 1]
        self._rows = torch.empty(0, sum(self._field_widths))
        self._added_count = 0
        self._reflection = _build_row_reflection(spec, spec.symmetry) if spec.symmetry else None

    def __len__(self) -> int:
        return min(self._added_count, self._capacity)

    def add_rollout(self, rollout: LearnerRollout) -> None:
        """Store one transition for each step and agent, replacing the oldest ones if the buffer is full.

        Args:
            rollout: A rollout with at least one step.
        """
        rows = self._compute_rows(rollout)
        row_indices = (self._added_count + torch.arange(len(rows))) % self._capacity
        self._added_count += len(rows)
        if len(self) > len(self._rows):
            self._grow_storage()
        self._rows[row_indices] = torch.from_numpy(rows)

    def sample_batch(self, sample_count: int) -> TransitionBatch:
        """Draw transitions uniformly with replacement. If the flow has a symmetry, every second one is reflected.

        Args:
            sample_count: Number of transitions to draw.
        """
        rows = self._rows.index_select(0, torch.randint(len(self), (sample_count,)))
        if self._reflection:
            rows[::2] = rows[::2].index_select(1, self._reflection.permutation) * self._reflection.signs
        return TransitionBatch(*rows.split(self._field_widths, dim=1))

    def state_dict(self) -> ArrayDict:
        """Return the contents of the buffer, by their keys in the checkpoint."""
        return {"rows": self._rows[: len(self)].numpy(), "added": np.array(self._added_count)}

    def load_state_dict(self, state: ArrayDict) -> None:
        """Replace the contents of the buffer.

        Args:
            state: The result of `state_dict`.
        """
        self._rows = torch.from_numpy(np.array(state["rows"]))
        self._added_count = int(state["added"])

    def _compute_rows(self, rollout: LearnerRollout) -> np.ndarray:
        # Returns have fewer than n steps near the end of the rollout.
        step_count, agent_count = rollout.rewards.shape
        start_steps = np.arange(step_count)
        end_steps = np.minimum(start_steps + self._n_step, step_count)
        returns = np.zeros((step_count, agent_count))
        for offset in range(min(self._n_step, step_count)):
            returns[: step_count - offset] += self._gamma**offset * rollout.rewards[offset:]
        step_discounts = self._gamma ** (end_steps - start_steps)
        if rollout.terminated:
            step_discounts[end_steps == step_count] = 0
        discounts = np.broadcast_to(step_discounts[:, None], returns.shape)
        fields = [
            rollout.observations[:-1],
            rollout.actions,
            rollout.observations[end_steps],
            returns[..., None],
            discounts[..., None],
        ]
        return np.concatenate(fields, axis=-1, dtype=np.float32).reshape(step_count * agent_count, -1)

    def _grow_storage(self) -> None:
        storage = torch.empty(min(2 * len(self), self._capacity), self._rows.shape[1])
        storage[: len(self._rows)] = self._rows
        self._rows = storage


def _build_row_reflection(spec: LearnerSpec, symmetry: ReflectionSymmetry) -> _RowReflection:
    # An observation ends with the previous action, so the end of its reflection is the reflection of an action.
    action_columns = symmetry.permutation[-spec.actuator_count :] + spec.actuator_count
    action_signs = symmetry.signs[-spec.actuator_count :]
    next_observation_offset = spec.observation_size + spec.actuator_count
    next_observation_columns = symmetry.permutation + next_observation_offset
    reward_column = next_observation_offset + spec.observation_size
    discount_column = reward_column + 1
    permutation = [*symmetry.permutation, *action_columns, *next_observation_columns, reward_column, discount_column]
    signs = [*symmetry.signs, *action_signs, *symmetry.signs, 1, 1]
    return _RowReflection(torch.tensor(permutation), torch.tensor(signs))
