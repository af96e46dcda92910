"""The interface between the trainer and a learning algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np

from drlinfluids.algorithms.config import AgentConfig
from drlinfluids.algorithms.predictions import ModelPredictions
from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.array_file import ArrayDict
from drlinfluids.common.errors import SolverError
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.controllers.base import Controller
from drlinfluids.controllers.exploration import RandomController, StochasticController
from drlinfluids.controllers.policy import Policy, StdParameterization
from drlinfluids.envs.control_problem import ControlProblem


def require_finite_weights(network: NumpyMlp) -> None:
    """Check that learning has not diverged.

    Args:
        network: The network of a policy.

    Raises:
        SolverError: If a parameter is not finite.
    """
    if not all(np.isfinite(array).all() for array in network.arrays.values()):
        raise SolverError("The agent's weights are not finite. Lower agent.learning_rate or agent.reward_scale.")


class Algorithm[ConfigT: AgentConfig](ABC):
    """A learning algorithm: it explores with its own controllers, learns from raw rollouts, and proposes policies.

    The trainer enters `load_libraries`, calls `initialize_policy` or `load_state_dict`, and then `update_policy` once
    in each iteration. The algorithm receives each rollout of the warm-up and the iterations once, and those of one
    episode in order. They include the rollouts of evaluation episodes, and rollouts that failed before their first
    step.

    Attributes:
        problem: The control problem to solve.
        config: The agent configuration.
        seed: Seed of the run.
        std_parameterization: The `Policy.std_parameterization` of the algorithm's policies.
        evaluates_adaptively: Whether `is_trained` decides when an evaluation episode runs. That episode then starts
            at once, the other environments wait for its end, and training stops only after such an episode.
    """

    evaluates_adaptively: ClassVar[bool] = False

    def __init__(
        self, problem: ControlProblem, config: ConfigT, seed: int, std_parameterization: StdParameterization
    ) -> None:
        """Create an algorithm, without running a solver or importing a large library.

        Args:
            problem: The control problem to solve.
            config: The agent configuration.
            seed: Seed of the run.
            std_parameterization: The value in the algorithm's registry entry.
        """
        self.problem = problem
        self.config = config
        self.seed = seed
        self.std_parameterization = std_parameterization

    @property
    def episode_length(self) -> int:
        """The number of steps in the next training episode."""
        return self.problem.config.control.episode

    @property
    def is_trained(self) -> bool:
        """Whether the result of `get_policy` justifies the cost of an evaluation episode."""
        return True

    @property
    def has_converged(self) -> bool:
        """Whether the latest evaluation episode showed that further training would gain nothing."""
        return False

    def estimate_steps_to_evaluation(self) -> int:
        """Return the expected number of steps until `is_trained`, if the algorithm `evaluates_adaptively`."""
        return 0

    def get_predictions(self) -> ModelPredictions | None:
        """Return the comparison of a learned model with the solver for the report, or None if there is none."""
        return None

    def get_force_lookback(self) -> float:
        """Return the duration, in the case's units, by which `Rollout.forces` must start before the first step."""
        return 0.0

    def create_warmup_controller(self, start_policy: Policy | None, seed: Sequence[int]) -> Controller:
        """Return the controller for one warm-up rollout. This may be called before `load_libraries`.

        Args:
            start_policy: The policy of a warm start, or None.
            seed: Seed of the rollout's random numbers.
        """
        if start_policy:
            return StochasticController(start_policy, seed)
        return RandomController(self.problem.control_spec, seed)

    def run_concurrent_update(self) -> bool:
        """Run one short update on earlier rollouts while the solvers collect the next ones.

        The trainer repeats this call until it returns False, and may save a checkpoint between two calls. The policies
        and controllers must not change before the next `update_policy`.

        Returns:
            False if no update was pending.
        """
        return False

    def has_reward_outlier(self, rewards: np.ndarray) -> bool:
        """Return whether an evaluation episode ends with the onset of a divergence, so that its score is invalid.

        Args:
            rewards: The environment's rewards in that episode, shape (steps,).
        """
        return False

    @abstractmethod
    def check_start_policy(self, policy: Policy) -> None:
        """Check that a warm start from a policy is possible.

        Args:
            policy: A policy that fits the problem.

        Raises:
            InputError: If it is not. The message continues "Cannot start from SOURCE: ".
        """

    @abstractmethod
    def load_libraries(self) -> AbstractContextManager[None]:
        """Return a context manager that imports and seeds the algorithm's libraries, and restores their state on exit.

        The trainer enters it while the solvers run the first warm-up steps.
        """

    @abstractmethod
    def initialize_policy(
        self, warmup_rollouts: list[Rollout], baseline_reward: float, start_policy: Policy | None
    ) -> None:
        """Create the first policy of a new run.

        Args:
            warmup_rollouts: The rollouts of the warm-up controllers. At least one step is valid.
            baseline_reward: Mean reward of the uncontrolled flow.
            start_policy: The policy of a warm start, or None.
        """

    @abstractmethod
    def create_exploration_controller(self, seed: Sequence[int]) -> Controller:
        """Return a new controller for one rollout of a training episode.

        Args:
            seed: Seed of the rollout's random numbers.
        """

    @abstractmethod
    def update_policy(self, rollouts: list[Rollout]) -> None:
        """Learn from the rollouts of one iteration. The solvers wait until this returns.

        Args:
            rollouts: At most one rollout for each environment.

        Raises:
            SolverError: If the learning diverges.
        """

    @abstractmethod
    def get_policy(self) -> Policy:
        """Return the policy to evaluate next. Later updates must not modify it."""

    @abstractmethod
    def state_dict(self) -> tuple[ArrayDict, dict[str, Any]]:
        """Return the arrays and the JSON metadata that an exact resume requires, by their keys in the checkpoint.

        The keys must differ from those of the trainer's state, which is stored in the same file.
        """

    @abstractmethod
    def load_state_dict(self, arrays: ArrayDict, metadata: dict[str, Any]) -> None:
        """Restore the algorithm from a checkpoint, instead of calling `initialize_policy`.

        Args:
            arrays: All arrays of the checkpoint, which include those of `state_dict`.
            metadata: All metadata of the checkpoint, which includes that of `state_dict`.
        """
