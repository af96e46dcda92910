"""The interface of a library's model-free learner, which `ModelFreeAlgorithm` trains."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from drlinfluids.common.array_file import ArrayDict
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.envs.symmetry import ReflectionSymmetry

_NUMPY_SEED_LIMIT = 2**32


@dataclass(frozen=True)
class LearnerSpec:
    """The learning problem that a learner is constructed for.

    Attributes:
        observation_size: Number of values in one agent's observation, after any PCA projection.
        actuator_count: Number of values in one agent's action.
        symmetry: Reflection of observations and actions that is used for data augmentation, or None.
        seed: Seed of the run.
        agent_count: Number of agents that share the policy.
    """

    observation_size: int
    actuator_count: int
    symmetry: ReflectionSymmetry | None
    seed: int
    agent_count: int = 1


@dataclass(frozen=True)
class LearnerRollout:
    """A rollout after preprocessing.

    Attributes:
        observations: Normalized and projected, shape (steps + 1, agents, observation size).
        actions: Shape (steps, agents, actuators).
        rewards: Shaped and scaled, shape (steps, agents).
        terminated: Whether the last observation is a terminal state, whose value is 0.
    """

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool = False


class Learner(ABC):
    """An actor-critic learner: it receives rollouts, updates its networks, and exports its actor.

    Attributes:
        is_off_policy: Whether it can learn from the actions of any policy. If so, it updates while the solvers run.
    """

    is_off_policy: bool

    @abstractmethod
    def add_rollout(self, rollout: LearnerRollout) -> None:
        """Store a rollout for later updates.

        Args:
            rollout: A rollout with at least one step.
        """

    @abstractmethod
    def run_update(self) -> bool:
        """Run one of the updates that are pending for the rollouts added so far.

        Returns:
            False if no update was pending.
        """

    @abstractmethod
    def export_actor(self) -> NumpyMlp:
        """Return a copy of the actor, in the form that `Policy` runs."""

    @abstractmethod
    def load_actor_weights(self, network: NumpyMlp) -> None:
        """Initialize the actor from a trained network.

        Args:
            network: A network with the architecture that `export_actor` returns.
        """

    @abstractmethod
    def state_dict(self) -> ArrayDict:
        """Return all arrays that are needed to resume training, by their keys in the checkpoint."""

    @abstractmethod
    def load_state_dict(self, state: ArrayDict) -> None:
        """Restore the learner from a checkpoint.

        Args:
            state: The result of `state_dict` for the same configuration.
        """


@contextmanager
def seed_global_numpy_rng(seed: Sequence[int]) -> Iterator[None]:
    """Seed NumPy's global generator for a library that draws from it, and afterwards restore the caller's state.

    Args:
        seed: Non-negative integers of any size.
    """
    caller_state = np.random.get_state()  # noqa: NPY002
    np.random.seed([value % _NUMPY_SEED_LIMIT for value in seed])  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(caller_state)  # noqa: NPY002
