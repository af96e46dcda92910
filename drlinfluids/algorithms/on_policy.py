"""The base class of both PPO implementations."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import override

import numpy as np

from drlinfluids.algorithms.learner import Learner, LearnerRollout, LearnerSpec
from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.envs.symmetry import ReflectionSymmetry


@dataclass(frozen=True)
class Trajectory:
    """One agent's part of a rollout.

    Attributes:
        observations: Shape (steps + 1, observation size).
        actions: Shape (steps, actuators).
        rewards: Shape (steps,).
        terminated: Whether the last observation is a terminal state. If not, the trajectory is truncated.
    """

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool

    @property
    def last_step_mask(self) -> np.ndarray:
        """A Boolean array of shape (steps,) that is true only at the last step."""
        step_count = len(self.rewards)
        return np.arange(step_count) == step_count - 1


class OnPolicyLearner(Learner):
    """A learner that queues trajectories until there are enough for an update, and uses each only once."""

    is_off_policy = False

    def __init__(self, rollouts_per_update: int, spec: LearnerSpec) -> None:
        """Create an empty queue.

        Args:
            rollouts_per_update: Number of rollouts in an update. Each holds one trajectory for each agent.
            spec: The learning problem.
        """
        self._spec = spec
        self._trajectories_per_update = rollouts_per_update * spec.agent_count
        self._pending_trajectories: list[Trajectory] = []
        self._update_count = 0

    @abstractmethod
    def update_networks(self, trajectories: list[Trajectory]) -> None:
        """Run the library's update.

        Args:
            trajectories: The data of one update, followed by its reflections if the flow has a symmetry.
        """

    @override
    def add_rollout(self, rollout: LearnerRollout) -> None:
        for agent_index in range(rollout.observations.shape[1]):
            trajectory = Trajectory(
                observations=rollout.observations[:, agent_index],
                actions=rollout.actions[:, agent_index],
                rewards=rollout.rewards[:, agent_index],
                terminated=rollout.terminated,
            )
            self._pending_trajectories.append(trajectory)

    @override
    def run_update(self) -> bool:
        if len(self._pending_trajectories) < self._trajectories_per_update:
            return False
        trajectories = self._pending_trajectories[: self._trajectories_per_update]
        del self._pending_trajectories[: self._trajectories_per_update]
        if self._spec.symmetry:
            trajectories += [_reflect_trajectory(trajectory, self._spec.symmetry) for trajectory in trajectories]
        self.update_networks(trajectories)
        self._update_count += 1
        return True

    @override
    def state_dict(self) -> ArrayDict:
        pending_arrays = {}
        for index, trajectory in enumerate(self._pending_trajectories):
            pending_arrays[f"{index}.0"] = trajectory.observations
            pending_arrays[f"{index}.1"] = trajectory.actions
            pending_arrays[f"{index}.2"] = trajectory.rewards
            if trajectory.terminated:
                pending_arrays[f"{index}.terminated"] = np.array(True)
        return add_key_prefix("waiting", pending_arrays) | {"updates": np.array(self._update_count)}

    @override
    def load_state_dict(self, state: ArrayDict) -> None:
        self._update_count = int(state["updates"])
        pending_arrays = select_by_prefix("waiting", state)
        trajectory_count = sum(key.endswith(".0") for key in pending_arrays)
        self._pending_trajectories = [
            Trajectory(
                observations=pending_arrays[f"{index}.0"],
                actions=pending_arrays[f"{index}.1"],
                rewards=pending_arrays[f"{index}.2"],
                terminated=f"{index}.terminated" in pending_arrays,
            )
            for index in range(trajectory_count)
        ]


def _reflect_trajectory(trajectory: Trajectory, symmetry: ReflectionSymmetry) -> Trajectory:
    return Trajectory(
        observations=symmetry.reflect_observation(trajectory.observations),
        actions=symmetry.reflect_action(trajectory.actions),
        rewards=trajectory.rewards,
        terminated=trajectory.terminated,
    )
